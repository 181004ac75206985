//! Reads, appends and renames of a log file, each checked against its position.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::disk::{self, At, Identity};
use crate::{Chunk, Durability, Error, Position, Span};

/// The number of last bytes hashed into the high half of a position's mark. The low half hashes the
/// mtime. Other programs rewrite a transcript in place, which its inode does not show.
const TAIL_BYTES: u64 = 256;
const TAIL_BITS: u64 = !(u32::MAX as u64);

/// How long to wait for the size to follow the mtime, which an append moves first.
const SETTLE: Duration = Duration::from_millis(10);

/// An open log file, with its metadata as of opening.
pub(super) struct LogFile<'a> {
    path: &'a Path,
    file: File,
    generation: u64,
    len: u64,
    modified: SystemTime,
}

impl<'a> LogFile<'a> {
    pub(super) fn open(path: &'a Path, options: &OpenOptions) -> Result<Option<Self>, Error> {
        let file = disk::if_present(options.open(path)).at(path)?;
        file.map(|file| Self::new(path, file)).transpose()
    }

    fn new(path: &'a Path, file: File) -> Result<Self, Error> {
        let (Identity { inode, created }, metadata) = Identity::of(&file).at(path)?;
        let generation = xxh3_64_with_seed(&created.map_or(0, nanos).to_le_bytes(), inode);
        let modified = metadata.modified().at(path)?;
        Ok(Self { path, file, generation, len: metadata.len(), modified })
    }

    pub(super) fn end(&self) -> Result<Position, Error> {
        Ok(self.position(&self.tail(self.len)?))
    }

    pub(super) fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().at(self.path)
    }

    fn position(&self, tail: &[u8]) -> Position {
        let time = xxh3_64(&nanos(self.modified).to_le_bytes());
        let mark = xxh3_64(tail) & TAIL_BITS | time & !TAIL_BITS;
        Position::new(self.generation, self.len).with_mark(mark)
    }

    fn tail(&self, end: u64) -> Result<Vec<u8>, Error> {
        self.bytes(end.saturating_sub(TAIL_BYTES)..end)
    }

    fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>, Error> {
        let len =
            usize::try_from(range.end - range.start).map_err(io::Error::other).at(self.path)?;
        let mut bytes = vec![0; len];
        match disk::read_at(&self.file, range.start, &mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(conflict(self.path)),
            other => other.map(|()| bytes).at(self.path),
        }
    }

    /// Returns the bytes just before `earlier`, if they are what they were then.
    fn unchanged_tail(&self, earlier: Position) -> Result<Vec<u8>, Error> {
        if Position::new(self.generation, self.len).extends(earlier) {
            let tail = self.tail(earlier.len())?;
            if (xxh3_64(&tail) ^ earlier.mark()) & TAIL_BITS == 0 {
                return Ok(tail);
            }
        }
        Err(conflict(self.path))
    }

    /// Fails unless the log has done nothing but grow since `earlier`.
    fn check_extends(&self, earlier: Position) -> Result<(), Error> {
        let tail = self.unchanged_tail(earlier)?;
        if self.len == earlier.len() && self.position(&tail) != earlier {
            std::thread::sleep(SETTLE);
            if self.file.metadata().at(self.path)?.len() <= self.len {
                return Err(conflict(self.path));
            }
        }
        Ok(())
    }

    /// Adds `bytes` after `tail`, or leaves the file as it was.
    fn extend(
        mut self,
        mut tail: Vec<u8>,
        bytes: &[u8],
        durability: Durability,
    ) -> Result<Position, Error> {
        let written = disk::write_at(&self.file, self.len, bytes)
            .and_then(|()| self.make_last(durability))
            .and_then(|()| self.file.metadata()?.modified());
        self.modified = written.inspect_err(|_| self.undo()).at(self.path)?;
        self.len += bytes.len() as u64;

        tail.extend_from_slice(last_bytes(bytes));
        Ok(self.position(last_bytes(&tail)))
    }

    fn make_last(&self, durability: Durability) -> io::Result<()> {
        if durability < Durability::Power {
            return Ok(());
        }
        self.file.sync_data()?;
        disk::sync_folder(disk::parent(self.path))
    }

    fn undo(&self) {
        let undone =
            self.file.set_len(self.len).and_then(|()| self.file.set_modified(self.modified));
        if let Err(error) = undone {
            tracing::warn!(path = %self.path.display(), %error, "could not undo a failed append");
        }
    }
}

/// Reads part of the log at `path`, if there is one.
pub(super) fn read(
    path: &Path,
    span: Span,
    earlier: Option<Position>,
) -> Result<Option<Chunk>, Error> {
    let Some(log) = LogFile::open(path, File::options().read(true))? else { return Ok(None) };
    if let Some(earlier) = earlier {
        log.check_extends(earlier)?;
    }
    let range = span.within(log.len);
    Ok(Some(Chunk::new(range.start, log.bytes(range)?, log.end()?)))
}

/// Appends to the log at `path`, whose lock the caller holds.
pub(super) fn append(
    path: &Path,
    expected: Option<Position>,
    bytes: &[u8],
    durability: Durability,
) -> Result<Position, Error> {
    let log = match (LogFile::open(path, &disk::private())?, expected) {
        (Some(log), _) => log,
        (None, None) => return create(path, bytes, durability),
        (None, Some(_)) => return Err(conflict(path)),
    };
    let tail = expected.map(|expected| log.unchanged_tail(expected)).transpose()?;
    let start = expected.map_or(0, Position::len);
    if let Some(tail) = tail.filter(|_| log.len == start) {
        return log.extend(tail, bytes, durability);
    }
    let is_repeat = log.len - start == bytes.len() as u64 && log.bytes(start..log.len)? == bytes;
    if !is_repeat {
        return Err(conflict(path));
    }
    log.make_last(durability).at(path)?;
    log.end()
}

fn create(path: &Path, bytes: &[u8], durability: Durability) -> Result<Position, Error> {
    let file = match disk::create(disk::private().create_new(true), path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(conflict(path)),
        other => other.at(path)?,
    };
    let created =
        LogFile::new(path, file).and_then(|log| log.extend(Vec::new(), bytes, durability));
    created.inspect_err(|_| drop(fs::remove_file(path)))
}

/// Renames a log, whose lock the caller holds, as it does the target's.
pub(super) fn rename(
    log: LogFile<'_>,
    to: &Path,
    replaced: Option<Position>,
) -> Result<Position, Error> {
    log.sync()?;
    let target = LogFile::open(to, File::options().read(true))?;
    if target.as_ref().map(LogFile::end).transpose()? != replaced {
        return Err(conflict(to));
    }
    if let Some(target) = target {
        let permissions = target.file.metadata().at(to)?.permissions();
        log.file.set_permissions(permissions).at(log.path)?;
    }
    let (old_folder, new_folder) = (disk::parent(log.path), disk::parent(to));
    disk::create_folder(new_folder).at(new_folder)?;
    fs::rename(log.path, to).at(log.path)?;
    disk::sync_folder(new_folder).at(new_folder)?;
    if old_folder != new_folder {
        disk::sync_folder(old_folder).at(old_folder)?;
    }
    log.end()
}

fn conflict(path: &Path) -> Error {
    Error::Conflict { what: path.display().to_string() }
}

fn last_bytes(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.len().saturating_sub(TAIL_BYTES as usize)..]
}

fn nanos(time: SystemTime) -> u128 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
}
