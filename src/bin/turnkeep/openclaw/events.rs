//! The lines of one transcript, from its cold archive and the table of events.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use rusqlite::MAIN_DB;
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use super::database::Database;
use crate::failure::Result;

/// The most that OpenClaw compresses as one event.
const MAX_COMPRESSED_EVENT: u64 = 4 << 20;
/// Far more than any event. It keeps a damaged archive from filling the memory.
const MAX_ARCHIVE_LINE: u64 = 256 << 20;
/// Large, because each read of a blob walks its pages from the start.
const BLOB_STEP: usize = 4 << 20;
const ARCHIVES: &str = "session_transcript_cold_archives";

/// The transcripts of one database.
pub(super) struct Transcripts {
    database: Arc<Database>,
    cold_folder: std::path::PathBuf,
    has_archives: bool,
    next_event: Arc<str>,
}

/// A transcript that is being read.
pub(super) struct Events {
    database: Arc<Database>,
    next_event: Arc<str>,
    session: String,
    archive: Option<BufReader<Frames<Box<dyn BufRead + Send>>>>,
    last_seq: i64,
}

/// One line of a cold archive.
#[derive(Deserialize)]
struct Archived {
    kind: String,
    version: Option<serde_json::Value>,
    row: Option<Box<serde_json::value::RawValue>>,
}

#[derive(Deserialize)]
struct ArchivedEvent {
    seq: i64,
    event_json: String,
}

impl Transcripts {
    pub(super) fn new(
        database: &Arc<Database>,
        folder: &Path,
    ) -> Result<Self, turnkeep::storage::Error> {
        let packed = database.optional("transcript_events", &["event_zstd", "event_utf8_bytes"])?;
        let next_event = format!(
            "SELECT seq, event_json, {packed} FROM transcript_events
             WHERE session_id = ?1 AND seq > ?2 ORDER BY seq LIMIT 1"
        );
        // A table that is missing is the database's fault, and not that of each session.
        database.rows(&next_event, ("", 0), |_| Ok(()))?;
        Ok(Self {
            database: Arc::clone(database),
            cold_folder: folder.join("cold"),
            has_archives: database.has(ARCHIVES, "session_id")?,
            next_event: next_event.into(),
        })
    }

    pub(super) fn open(&self, session: &str) -> Result<Events> {
        let archive = if self.has_archives { self.open_archive(session)? } else { None };
        Ok(Events {
            database: Arc::clone(&self.database),
            next_event: Arc::clone(&self.next_event),
            session: session.to_owned(),
            archive: archive.map(|archive| BufReader::new(Frames::new(archive))),
            last_seq: i64::MIN,
        })
    }

    /// Opens a session's cold archive, if it has one, after checking it against its size and hash.
    fn open_archive(&self, session: &str) -> Result<Option<Box<dyn BufRead + Send>>> {
        let query = format!(
            "SELECT rowid, storage, archive_name, archive_bytes, archive_sha256 FROM {ARCHIVES}
             WHERE session_id = ?1"
        );
        let found = self
            .database
            .rows(&query, [session], |row| <(i64, String, String, i64, String)>::try_from(row))?;
        let Some((row, storage, name, len, hash)) = found.first() else { return Ok(None) };
        let about =
            |problem: &dyn std::fmt::Display| format!("its cold archive {name:?}: {problem}");
        let open = || -> io::Result<Box<dyn BufRead + Send>> {
            let (database, path) = (Arc::clone(&self.database), self.cold_folder.join(name));
            match storage.as_str() {
                "sqlite" => {
                    let blob = Blob { database, row: *row, offset: 0 };
                    Ok(Box::new(BufReader::with_capacity(BLOB_STEP, blob)))
                }
                "file" if path.file_name() != Some(name.as_ref()) => {
                    Err(io::Error::other("the name leads out of the folder"))
                }
                "file" if !path.metadata()?.is_file() => Err(io::Error::other("it is not a file")),
                "file" => Ok(Box::new(BufReader::new(File::open(path)?))),
                other => Err(io::Error::other(format!("the storage {other:?} is unknown"))),
            }
        };
        let (found_len, found_hash) = open().and_then(measure).map_err(|error| about(&error))?;
        if Ok(found_len) != u64::try_from(*len) || !found_hash.eq_ignore_ascii_case(hash) {
            return Err(about(&"its size or its SHA-256 is not the one on record").into());
        }
        Ok(Some(open().map_err(|error| about(&error))?))
    }
}

impl Events {
    /// Returns the next event as a line, with its line break.
    pub(super) fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        let archived =
            self.next_archived().map_err(|error| format!("its cold archive: {error}"))?;
        let Some((seq, mut line)) = archived.map_or_else(|| self.next_live(), |it| Ok(Some(it)))?
        else {
            return Ok(None);
        };
        self.last_seq = seq;
        let text = str::from_utf8(&line).unwrap_or_default().trim_start();
        if !text.starts_with('{') || serde_json::from_str::<IgnoredAny>(text).is_err() {
            return Err(format!("event {seq} is not a JSON object").into());
        }
        // In valid JSON a line break is only space between values.
        line.truncate(line.trim_ascii_end().len());
        line.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
        line.push(b'\n');
        Ok(Some(line))
    }

    fn next_archived(&mut self) -> Result<Option<(i64, Vec<u8>)>> {
        let Some(archive) = &mut self.archive else { return Ok(None) };
        let mut line = Vec::new();
        while archive.take(MAX_ARCHIVE_LINE).read_until(b'\n', &mut line)? > 0 {
            if !line.trim_ascii().is_empty() {
                // The parser's message could quote what somebody said.
                let garbled = |_| "a line is not as OpenClaw writes it";
                let Archived { kind, version, row } =
                    serde_json::from_slice(&line).map_err(garbled)?;
                if kind == "header" && version != Some(1.into()) {
                    return Err("its version is not 1; upgrade turnkeep".into());
                }
                if kind == "event" {
                    let row = row.as_ref().map_or("null", |row| row.get());
                    let event: ArchivedEvent = serde_json::from_str(row).map_err(garbled)?;
                    if event.seq <= self.last_seq {
                        return Err("its events are out of order".into());
                    }
                    return Ok(Some((event.seq, event.event_json.into_bytes())));
                }
            }
            line.clear();
        }
        self.archive = None;
        if self.last_seq == i64::MIN { Err("it has no events".into()) } else { Ok(None) }
    }

    fn next_live(&self) -> Result<Option<(i64, Vec<u8>)>> {
        let mut found =
            self.database.rows(&self.next_event, (&self.session, self.last_seq), |row| {
                let bytes = |index| {
                    Ok::<_, rusqlite::Error>(row.get_ref(index)?.as_bytes_or_null()?.map(Vec::from))
                };
                Ok((row.get::<_, i64>(0)?, bytes(1)?, bytes(2)?, row.get::<_, Option<i64>>(3)?))
            })?;
        match found.pop() {
            None => Ok(None),
            Some((seq, Some(plain), ..)) => Ok(Some((seq, plain))),
            Some((seq, None, packed, len)) => {
                let (mut event, packed) = (Vec::new(), packed.unwrap_or_default());
                let unpacked =
                    Frames::new(&packed[..]).take(MAX_COMPRESSED_EVENT + 1).read_to_end(&mut event);
                match unpacked.map(|found| found as u64) {
                    Ok(found @ ..=MAX_COMPRESSED_EVENT) if len == Some(found as i64) => {
                        Ok(Some((seq, event)))
                    }
                    Ok(_) => Err(format!("event {seq} is not of the size on record").into()),
                    Err(error) => {
                        Err(format!("event {seq} cannot be decompressed: {error}").into())
                    }
                }
            }
        }
    }
}

/// Returns a stream's length and SHA-256.
fn measure(mut stream: Box<dyn BufRead + Send>) -> io::Result<(u64, String)> {
    let (mut len, mut hash) = (0, Sha256::new());
    while let bytes @ [_, ..] = stream.fill_buf()? {
        let count = bytes.len();
        hash.update(bytes);
        stream.consume(count);
        len += count as u64;
    }
    Ok((len, hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()))
}

/// A cold archive in the database, read a part at a time.
struct Blob {
    database: Arc<Database>,
    row: i64,
    offset: usize,
}

impl Read for Blob {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let connection = self.database.connection.lock();
        let blob = connection.blob_open(MAIN_DB, ARCHIVES, "archive_blob", self.row, true);
        let count = blob.and_then(|blob| blob.read_at(buffer, self.offset));
        count.inspect(|count| self.offset += count).map_err(io::Error::other)
    }
}

/// A Zstandard decoder for any number of frames. The crate's own reads one, and ignores its checksum.
struct Frames<R> {
    source: R,
    decoder: Option<FrameDecoder>,
}

impl<R: BufRead> Frames<R> {
    fn new(source: R) -> Self {
        Self { source, decoder: None }
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match &mut self.decoder {
                Some(decoder) if decoder.can_collect() > 0 => return decoder.read(buffer),
                Some(decoder) if !decoder.is_finished() => {
                    let one = BlockDecodingStrategy::UptoBlocks(1);
                    decoder.decode_blocks(&mut self.source, one).map_err(io::Error::other)?;
                }
                Some(decoder) => {
                    let stated = decoder.get_checksum_from_data();
                    if stated.is_some() && stated != decoder.get_calculated_checksum() {
                        return Err(io::Error::other("its checksum is wrong"));
                    }
                    self.decoder = None;
                }
                None if self.source.fill_buf()?.is_empty() => return Ok(0),
                None => {
                    let decoder = self.decoder.insert(FrameDecoder::new());
                    decoder.init(&mut self.source).map_err(io::Error::other)?;
                }
            }
        }
    }
}
