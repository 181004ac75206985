//! Streams a whole conversation out, as a transcript or in a provider's format.

use std::collections::VecDeque;

#[cfg(feature = "wire")]
use turnkeep_providers::{Model, Repair, internal::HistoryWriter};
#[cfg(feature = "wire")]
use turnkeep_transcript::{Role, internal::Repeats};

use super::Reader;
use crate::Error;
use crate::store::Merge;
#[cfg(feature = "wire")]
use crate::store::Past;

/// A conversation as a stream of bytes, from [`Reader::export`]. It holds about a megabyte at a time,
/// or one message if that is larger.
#[derive(Debug)]
pub struct Export(Source);

/// What an export has yet to read.
#[derive(Debug)]
enum Source {
    /// One transcript for each session.
    Transcripts(VecDeque<Merge>),
    #[cfg(feature = "wire")]
    Messages { past: Option<Past>, repeats: Repeats, writer: Box<HistoryWriter> },
}

impl Reader {
    /// Exports the session as one transcript: every entry of every branch, as it is stored.
    ///
    /// Pruning and compaction hide nothing here. After
    /// [`with_earlier_sessions`](Self::with_earlier_sessions), their transcripts come first, each
    /// under its own header.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// let (mut export, mut file) = (reader.export().await?, Vec::new());
    /// while let Some(chunk) = export.next_chunk().await? {
    ///     file.extend(chunk);
    /// }
    /// assert!(String::from_utf8_lossy(&file).contains("Oslo."));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn export(&self) -> Result<Export, Error> {
        let mut sessions = VecDeque::new();
        for file in self.earlier.iter().flatten() {
            sessions.push_back(Merge::new(vec![self.log.sibling(&file.name)]).await?);
        }
        sessions.push_back(Merge::new(self.logs().await?).await?);
        Ok(Export(Source::Transcripts(sessions)))
    }

    /// Exports the active branch in the format of a model's API, as a JSON object with the one field
    /// `messages`, `input` or `contents`.
    ///
    /// It has the original messages, with no summary and no cut, and images of any size and number.
    /// What that API has no form for, such as another model's signed reasoning, is in
    /// [`Export::repairs`].
    ///
    /// # Errors
    ///
    /// As for [`export`](Self::export).
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// let chunk = reader.export_for(request.model()).await?.next_chunk().await?.unwrap();
    /// let history: serde_json::Value = serde_json::from_slice(&chunk).unwrap();
    /// assert_eq!(history["messages"][1]["content"], "Oslo.");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[cfg(feature = "wire")]
    pub async fn export_for(&self, model: &Model) -> Result<Export, Error> {
        let earlier = self.earlier.iter().flatten().map(|file| self.log.sibling(&file.name));
        let past = Some(Past::ignoring_resets(
            Vec::from_iter(earlier).into_iter().chain(self.logs().await?),
        ));
        let writer = Box::new(HistoryWriter::new(model.clone()));
        Ok(Export(Source::Messages { past, repeats: Repeats::default(), writer }))
    }
}

impl Export {
    /// Returns the next bytes, or `None` at the end.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails, or as a `Conflict` if a purge or a repair has replaced
    /// the transcript meanwhile. Export it again from the start.
    pub async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, Error> {
        match &mut self.0 {
            Source::Transcripts(sessions) => {
                while let Some(session) = sessions.front_mut() {
                    match session.next_chunk().await? {
                        None => drop(sessions.pop_front()),
                        chunk => return Ok(chunk),
                    }
                }
                Ok(None)
            }
            #[cfg(feature = "wire")]
            Source::Messages { past, repeats, writer } => {
                let mut chunk = Vec::new();
                while let Some(reading) = past.as_mut().filter(|_| chunk.is_empty()) {
                    let Some(mut items) = reading.next_batch().await? else {
                        writer.finish(&mut chunk);
                        *past = None;
                        break;
                    };
                    items.retain(|item| {
                        item.message().role() != Role::CompactionSummary && repeats.is_new(item)
                    });
                    items.into_iter().for_each(|item| writer.push(item, &mut chunk));
                }
                Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
            }
        }
    }

    /// Returns what has so far been changed or left out to fit a provider's format. A transcript needs none.
    #[cfg(feature = "wire")]
    pub fn repairs(&self) -> &[Repair] {
        match &self.0 {
            Source::Transcripts(_) => &[],
            Source::Messages { writer, .. } => writer.repairs(),
        }
    }
}
