//! Reads the start of a log, to find its header and check that it is a transcript.

use memchr::memmem;

use super::{Forward, Log};
use crate::error::{Error, Result};
use crate::format::{DamageKind, DamageList, EntryKind, Header, Record, decode, trim};

/// A log with this many lines before its first header or entry is something else.
const MAX_FOREIGN_RECORDS: usize = 1000;

/// A power cut can leave zeros in place of the start of a write, and keep its end.
const HOLE: [u8; 16] = [0; 16];

/// The start of a log: blank, a header, or entries without one.
#[derive(Debug)]
pub(crate) enum FileStart {
    /// Nothing was written yet, or the first write was torn.
    Blank,
    Header(Header),
    Headerless,
}

impl FileStart {
    pub(crate) async fn read(log: &mut Log) -> Result<Self> {
        let mut search = Search::default();
        let mut lines = Forward::default();
        while search.is_open() && lines.advance(log, |line| search.visit(line.bytes)).await? {}
        match search {
            Search { found: Some(opening), .. } => Ok(opening),
            Search { has_objects: false, is_foreign: false, .. } => Ok(Self::Blank),
            _ => Err(Error::NotATranscript),
        }
    }

    pub(crate) fn header(&self) -> Option<&Header> {
        match self {
            Self::Header(header) => Some(header),
            _ => None,
        }
    }

    pub(crate) fn is_legacy(&self) -> bool {
        self.header().is_some_and(Header::is_legacy)
    }

    pub(crate) fn report(&self, damage: &mut DamageList) {
        if matches!(self, Self::Headerless) {
            damage.note(DamageKind::MissingHeader, 0, Some(1));
        }
    }
}

/// The state of the search for a log's first header or entry.
#[derive(Default)]
struct Search {
    found: Option<FileStart>,
    records: usize,
    has_objects: bool,
    /// Whether some line could not have been the start of a header.
    is_foreign: bool,
}

impl Search {
    fn is_open(&self) -> bool {
        self.found.is_none() && self.records < MAX_FOREIGN_RECORDS
    }

    fn visit(&mut self, line: &[u8]) {
        if !self.is_open() {
            return;
        }
        self.is_foreign |= !may_be_torn_header(line);
        for (_, record) in decode(line, 0) {
            self.records += 1;
            let is_known = record.fields().is_some_and(|fields| !EntryKind::of(fields).is_link());
            match record {
                _ if self.found.is_some() => {}
                Record::Header(header) if !self.has_objects => {
                    self.found = Some(FileStart::Header(header));
                }
                Record::Header(_) => self.found = Some(FileStart::Headerless),
                Record::Damaged(_) => {}
                _ if is_known => self.found = Some(FileStart::Headerless),
                _ => self.has_objects = true,
            }
        }
    }
}

fn may_be_torn_header(line: &[u8]) -> bool {
    let before_hole = &line[..memmem::find(line, &HOLE).unwrap_or(line.len())];
    let mut written = trim(before_hole, 0).0.iter().filter(|&&byte| byte != 0);
    br#"{"type":"session""#.iter().all(|expected| written.next().is_none_or(|byte| byte == expected))
}
