//! Logs, kept as blocks of one size so that an offset leads straight to its block.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use turnkeep_session_store::AgentId;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::database::{Database, bytes_at, integer};
use super::failure::{Attempt, Failure};
use super::holder;
use super::schema::{OVERFLOW_BYTES, padding};
use crate::{Chunk, Error, LogInfo, LogPage, Position, Span};

const BLOCK_BYTES: u64 = OVERFLOW_BYTES as u64;

/// The bits of a block's id that number it within its log, which allow a log 137 GB.
const NUMBER_BITS: u32 = 26;

const FIND: &str = "SELECT generation, len, writer FROM turnkeep_logs WHERE agent = ? AND name = ?";
const CREATE: &str =
    "INSERT INTO turnkeep_logs (agent, name, len, modified_at) VALUES (?, ?, 0, 0)";
const GROW: &str =
    "UPDATE turnkeep_logs SET len = ?, modified_at = ?, writer = ? WHERE generation = ?";
const BLOCKS: &str =
    "SELECT id, checksum, bytes FROM turnkeep_blocks WHERE id BETWEEN ? AND ? ORDER BY id";
const ADD_BLOCK: &str =
    "INSERT INTO turnkeep_blocks (checksum, padding, bytes, id) VALUES (?, zeroblob(?), ?, ?)";
const FILL_BLOCK: &str =
    "UPDATE turnkeep_blocks SET checksum = ?, padding = zeroblob(?), bytes = ? WHERE id = ?";
const LIST: &str = "SELECT name, len, modified_at, writer FROM turnkeep_logs
    WHERE agent = ? AND name >= ? AND name < CAST(? AS TEXT) AND name != ? ORDER BY name LIMIT ?";

/// A log's entry in the table of logs.
struct Log<'a> {
    name: &'a str,
    generation: i64,
    len: u64,
    writer: Option<i64>,
}

impl<'a> Log<'a> {
    fn find(db: &Database, agent: &AgentId, name: &'a str) -> Attempt<Option<Self>> {
        let Some((generation, len, writer)) = db.first(FIND, (agent.as_str(), name))? else {
            return Ok(None);
        };
        let log = Self { name, generation, len: i64::cast_unsigned(len), writer };
        if log.len > BLOCK_BYTES << NUMBER_BITS { Err(log.damaged()) } else { Ok(Some(log)) }
    }

    /// Finds a log, provided that no lease but `writer` is using it.
    fn find_free(
        db: &Database,
        agent: &AgentId,
        name: &'a str,
        writer: Option<i64>,
    ) -> Attempt<Option<Self>> {
        let log = Self::find(db, agent, name)?;
        if let Some(other) =
            log.as_ref().and_then(|log| log.writer).filter(|id| Some(*id) != writer)
            && holder::living_leases(db, agent)?.contains_key(&other)
        {
            return Err(Error::busy(format!("log {name:?}")).into());
        }
        Ok(log)
    }

    fn end(&self) -> Position {
        Position::new(self.generation.cast_unsigned(), self.len)
    }

    /// Returns the id of the block that has the byte at `offset`.
    fn block_at(&self, offset: u64) -> i64 {
        (self.generation << NUMBER_BITS) | (offset / BLOCK_BYTES).cast_signed()
    }

    fn bytes(&self, db: &Database, range: Range<u64>) -> Attempt<Vec<u8>> {
        let mut bytes = Vec::new();
        if range.is_empty() {
            return Ok(bytes);
        }
        let wanted = range.end - range.start;
        // A damaged length must not abort the process.
        let _ = bytes.try_reserve_exact(usize::try_from(wanted).unwrap_or(usize::MAX));
        let mut start = range.start - range.start % BLOCK_BYTES;
        db.all(BLOCKS, (self.block_at(range.start), self.block_at(range.end - 1)), |found| {
            let block = bytes_at(found, 2)?;
            let end = self.len.min(start + BLOCK_BYTES);
            if block.len() as u64 != end - start
                || checksum(self.block_at(start), block) != found.get::<_, i64>(1)?
            {
                return Err(self.damaged());
            }
            let (from, to) = (range.start.saturating_sub(start), range.end.min(end) - start);
            bytes.extend_from_slice(&block[from as usize..to as usize]);
            start = end;
            Ok(())
        })?;
        if bytes.len() as u64 == wanted { Ok(bytes) } else { Err(self.damaged()) }
    }

    fn extend(mut self, db: &Database, bytes: &[u8], writer: i64) -> Attempt<Position> {
        let used = self.len % BLOCK_BYTES;
        let room = (BLOCK_BYTES - used) % BLOCK_BYTES;
        let (filling, rest) = bytes.split_at(bytes.len().min(room as usize));
        let write = |sql, offset, block: &[u8]| {
            let id = self.block_at(offset);
            db.execute(sql, (checksum(id, block), padding(block.len()), block, id))
        };
        if !filling.is_empty() {
            let mut last = self.bytes(db, self.len - used..self.len)?;
            last.extend_from_slice(filling);
            write(FILL_BLOCK, self.len, &last)?;
        }
        let offsets = (self.len + room..).step_by(OVERFLOW_BYTES);
        for (block, offset) in rest.chunks(OVERFLOW_BYTES).zip(offsets) {
            write(ADD_BLOCK, offset, block)?;
        }
        self.len += bytes.len() as u64;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        db.execute(GROW, (integer(self.len), integer(now), writer, self.generation))?;
        Ok(self.end())
    }

    fn delete(&self, db: &Database) -> Attempt<()> {
        let blocks = (self.block_at(0), self.block_at(0) | ((1 << NUMBER_BITS) - 1));
        db.execute("DELETE FROM turnkeep_blocks WHERE id BETWEEN ? AND ?", blocks)?;
        db.execute("DELETE FROM turnkeep_logs WHERE generation = ?", [self.generation]).map(drop)
    }

    fn damaged(&self) -> Failure {
        Failure::Damaged(format!("a block of log {:?} is missing or fails its checksum", self.name))
    }
}

pub(super) fn read(
    db: &Database,
    agent: &AgentId,
    name: &str,
    span: Span,
    earlier: Option<Position>,
) -> Attempt<Option<Chunk>> {
    let Some(log) = Log::find(db, agent, name)? else { return Ok(None) };
    if earlier.is_some_and(|earlier| !log.end().extends(earlier)) {
        return Err(Error::log_changed(name).into());
    }
    let range = span.within(log.len);
    Ok(Some(Chunk::new(range.start, log.bytes(db, range)?, log.end())))
}

pub(super) fn append(
    db: &Database,
    agent: &AgentId,
    name: &str,
    expected: Option<Position>,
    bytes: &[u8],
    writer: i64,
) -> Attempt<Position> {
    let start = expected.map_or(0, Position::len);
    let end = start.saturating_add(bytes.len() as u64);
    let log = match (Log::find(db, agent, name)?, expected) {
        (None, None) => {
            db.execute(CREATE, (agent.as_str(), name))?;
            Log { name, generation: db.connection.last_insert_rowid(), len: 0, writer: None }
        }
        (Some(log), Some(expected)) if log.end() == expected => {
            if end > BLOCK_BYTES << NUMBER_BITS {
                return Err(Error::io(name, io::Error::from(ErrorKind::FileTooLarge)).into());
            }
            log
        }
        (Some(log), _)
            if expected.is_none_or(|expected| log.end().extends(expected))
                && log.len == end
                && log.bytes(db, start..end)? == bytes =>
        {
            return Ok(log.end());
        }
        _ => return Err(Error::log_changed(name).into()),
    };
    log.extend(db, bytes, writer)
}

pub(super) fn rename(
    db: &Database,
    agent: &AgentId,
    [from, to]: &[String; 2],
    replaced: Option<Position>,
    writer: Option<i64>,
) -> Attempt<Position> {
    const RENAME: &str = "UPDATE turnkeep_logs SET name = ?, writer = ? WHERE generation = ?";
    let source = Log::find_free(db, agent, from, writer)?;
    let source = source.ok_or_else(|| Error::NotFound { name: from.clone() })?;
    let target = Log::find_free(db, agent, to, writer)?;
    if target.as_ref().map(Log::end) != replaced {
        return Err(Error::log_changed(to).into());
    }
    if let Some(target) = target.filter(|target| target.generation != source.generation) {
        target.delete(db)?;
    }
    db.execute(RENAME, (to, writer, source.generation))?;
    Ok(source.end())
}

pub(super) fn remove(
    db: &Database,
    agent: &AgentId,
    name: &str,
    writer: Option<i64>,
) -> Attempt<bool> {
    let log = Log::find_free(db, agent, name, writer)?;
    log.map_or(Ok(false), |log| log.delete(db).map(|()| true))
}

pub(super) fn list(db: &Database, page: LogPage<'_>) -> Attempt<Vec<LogInfo>> {
    let leases = holder::living_leases(db, page.agent())?;
    let (prefix, after) = (page.prefix(), page.after().unwrap_or_default());
    // No UTF-8 has this byte, so it sorts after every name with the prefix.
    let end = [prefix.as_bytes(), &[0xff]].concat();
    let values = (page.agent().as_str(), prefix.max(after), end, after, integer(page.limit()));
    db.all(LIST, values, |found| {
        let (name, len, modified, writer): (String, i64, i64, Option<i64>) = found.try_into()?;
        let modified = UNIX_EPOCH.checked_add(Duration::from_millis(modified.cast_unsigned()));
        let info = LogInfo::new(name, len.cast_unsigned(), modified.unwrap_or(UNIX_EPOCH));
        Ok(info.with_locked(writer.is_some_and(|token| leases.contains_key(&token))))
    })
}

/// The id is part of it, so a block in the wrong place fails too.
fn checksum(id: i64, block: &[u8]) -> i64 {
    xxh3_64_with_seed(block, id.cast_unsigned()).cast_signed()
}
