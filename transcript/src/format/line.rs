//! Decodes one line, and salvages what it can from a damaged one.

use std::borrow::Cow;

use memchr::memmem;
use smallvec::{SmallVec, smallvec};

use super::{DamageKind, Entry, EntryKind, Header, Reference, Span};
use crate::message::EntryId;
use crate::message::decode::{DecodeError, MAX_DEPTH, Shape};
use crate::message::object::Object;

pub(crate) const MAX_LINE_BYTES: u64 = 128 << 20;

/// Each place at which a fused entry might start costs a parse, so only the last few are tried.
const MAX_SALVAGE_ATTEMPTS: usize = 8;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// One decoded piece of a line: a header, an entry, another object or damage.
#[derive(Clone, Debug)]
pub(crate) enum Record {
    Header(Header),
    Entry(Entry),
    /// An object that has no place in the tree.
    Loose(Object),
    Damaged(DamageKind),
}

impl Record {
    /// Reads exactly one object.
    pub(crate) fn parse(json: &[u8], span: Span) -> Self {
        if json.first() != Some(&b'{') || json.last() != Some(&b'}') {
            return Self::Damaged(DamageKind::Unreadable);
        }
        match Shape::Entry.decode(&lossy(json)) {
            Ok(fields) => Self::from_object(fields, span),
            Err(DecodeError::TooDeep) => Self::Damaged(DamageKind::TooDeep),
            Err(DecodeError::Syntax(_)) => Self::Damaged(DamageKind::Unreadable),
        }
    }

    fn from_object(fields: Object, span: Span) -> Self {
        if fields.text("type") == Some("session") {
            return Self::Header(Header::from_object(fields));
        }
        let is_placed = EntryKind::of(&fields) != EntryKind::Unknown
            || Reference::of(&fields, "parentId") != Reference::Absent;
        match Reference::of(&fields, "id") {
            Reference::Id(id) if is_placed => {
                Self::Entry(Entry::new(EntryId::new(id), fields, span))
            }
            _ => Self::Loose(fields),
        }
    }

    pub(crate) fn is_damaged(&self) -> bool {
        matches!(self, Self::Damaged(_))
    }

    /// Returns the fields of anything but a header or damage.
    pub(crate) fn fields(&self) -> Option<&Object> {
        match self {
            Self::Entry(entry) => Some(entry.fields()),
            Self::Loose(fields) => Some(fields),
            _ => None,
        }
    }
}

/// Decodes UTF-8 lossily, several times faster on valid text than `from_utf8_lossy` alone.
pub(super) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// The records of one line, with their byte ranges.
type Records = SmallVec<[(Span, Record); 1]>;

/// Decodes the line at `offset`: no record if it is blank, and several only if it is damaged.
pub(crate) fn decode(line: &[u8], offset: u64) -> Records {
    let (line, offset) = trim(line, offset);
    if line.is_empty() {
        return Records::new();
    }
    match piece(line, offset) {
        (_, Record::Damaged(DamageKind::Unreadable)) => salvage(line, offset),
        whole => smallvec![whole],
    }
}

/// Strips a byte order mark and surrounding whitespace.
pub(crate) fn trim(line: &[u8], offset: u64) -> (&[u8], u64) {
    let rest = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii_start();
    (rest.trim_ascii_end(), offset + (line.len() - rest.len()) as u64)
}

fn piece(bytes: &[u8], offset: u64) -> (Span, Record) {
    let (bytes, offset) = trim(bytes, offset);
    let span = Span::of(offset, bytes);
    (span, Record::parse(bytes, span))
}

/// Recovers records from a line in which a crash left NUL bytes, or half a line joined to the next.
fn salvage(line: &[u8], offset: u64) -> Records {
    let mut records = Records::new();
    let mut start = offset;
    for run in line.chunk_by(|left, right| (*left == 0) == (*right == 0)) {
        for (span, record) in unfuse(run, start) {
            let is_repeat = records.last().is_some_and(|(_, last)| last.is_damaged());
            if span.len > 0 && !(record.is_damaged() && is_repeat) {
                records.push((span, record));
            }
        }
        start += run.len() as u64;
    }
    records
}

/// Splits the bytes where a whole entry starts, if one ends them.
fn unfuse(bytes: &[u8], offset: u64) -> Records {
    let whole = piece(bytes, offset);
    if !whole.1.is_damaged() || !bytes.trim_ascii_end().ends_with(b"}") {
        return smallvec![whole];
    }
    let opening = br#"{"type":""#;
    let opens_entry = |start: &usize| {
        let name = bytes[start + opening.len()..].split(|&byte| byte == b'"').next();
        *start > 0 && EntryKind::from_name(&lossy(name.unwrap_or_default())) != EntryKind::Unknown
    };
    let starts = memmem::rfind_iter(bytes, opening).filter(opens_entry);
    for start in starts.take(MAX_SALVAGE_ATTEMPTS) {
        let last = piece(&bytes[start..], offset + start as u64);
        if matches!(&last.1, Record::Entry(entry) if entry.parent() != Reference::Absent) {
            return smallvec![piece(&bytes[..start], offset), last];
        }
    }
    smallvec![whole]
}

pub(crate) fn is_too_deep(json: &[u8]) -> bool {
    let count = |bracket| memchr::memchr_iter(bracket, json).count();
    if json.len() <= MAX_DEPTH || count(b'{') + count(b'[') <= MAX_DEPTH {
        return false;
    }
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    json.iter().any(|&byte| {
        match byte {
            b'"' if !escaped => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        escaped = byte == b'\\' && !escaped;
        depth > MAX_DEPTH
    })
}
