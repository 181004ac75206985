//! Migrates a log's version or restores its header, keeping every other byte.

use super::writer::Writer;
use crate::format::{EntryKind, Header, Record, Span, Upgrader, decode};
use crate::read::{FileStart, Forward, Line, Scan};

/// Copies a version 1 or 2 transcript as version 3. Returns false, and no bytes, for any other.
///
/// Entries get the ids that reading the old file gave them. Unreadable lines are kept.
pub fn migrate() -> Scan<bool, Vec<u8>> {
    Scan::streaming(|mut log, output| async move {
        let opening = FileStart::read(&mut log).await?;
        let Some(mut upgrader) = Upgrader::for_header(opening.header()) else { return Ok(false) };
        let (mut lines, mut writer) = (Forward::default(), Writer::new(output));
        while lines
            .advance(&mut log, |line| upgrade_line(&line, &mut upgrader, &mut writer))
            .await?
        {
            writer.flush_if_full().await;
        }
        writer.flush().await;
        Ok(true)
    })
}

fn upgrade_line(line: &Line<'_>, upgrader: &mut Upgrader, writer: &mut Writer) {
    let mut copied = 0;
    for (span, record) in decode(line.bytes, 0) {
        writer.bytes(&line.bytes[copied..span.offset as usize]);
        writer.bytes(&upgrader.upgrade(&record, span.within(line.bytes, 0)));
        copied = span.end() as usize;
    }
    writer.line(&line.bytes[copied..]);
}

/// Copies a transcript that does not start with a header, adding one at the top. It uses the log's
/// own first header, or else `header`. Returns false, and no bytes, if there is no need.
pub fn restore_header(header: Header) -> Scan<bool, Vec<u8>> {
    Scan::streaming(|mut log, output| async move {
        if !matches!(FileStart::read(&mut log).await?, FileStart::Headerless) {
            return Ok(false);
        }
        let mut survey = Survey::default();
        let mut lines = Forward::default();
        while survey.header.is_none() && lines.advance(&mut log, |line| survey.visit(&line)).await?
        {
        }

        let mut writer = Writer::new(output);
        let header = if survey.has_ids { header } else { header.with_version(1) };
        let (moved, top) =
            survey.header.unwrap_or_else(|| (Span::default(), header.to_json().into()));
        writer.line(&top);
        let mut lines = Forward::default();
        while lines.advance(&mut log, |line| copy_without(&line, moved, &mut writer)).await? {
            writer.flush_if_full().await;
        }
        writer.flush().await;
        Ok(true)
    })
}

/// The first header found in a log, and whether the entries read so far have ids.
#[derive(Default)]
struct Survey {
    header: Option<(Span, Vec<u8>)>,
    /// Entries without ids can only be read as version 1.
    has_ids: bool,
}

impl Survey {
    fn visit(&mut self, line: &Line<'_>) {
        for (span, record) in decode(line.bytes, line.offset) {
            match record {
                Record::Header(_) if self.header.is_none() => {
                    self.header = Some((span, span.within(line.bytes, line.offset).to_vec()));
                }
                Record::Entry(entry) => self.has_ids |= entry.kind() != EntryKind::Unknown,
                _ => {}
            }
        }
    }
}

fn copy_without(line: &Line<'_>, moved: Span, writer: &mut Writer) {
    let end = line.offset + line.bytes.len() as u64;
    if moved.len == 0 || !(line.offset..end).contains(&moved.offset) {
        return writer.line(line.bytes);
    }
    let (before, rest) = line.bytes.split_at((moved.offset - line.offset) as usize);
    let rest = [before, &rest[moved.len as usize..]].concat();
    if !rest.trim_ascii().is_empty() {
        writer.line(&rest);
    }
}
