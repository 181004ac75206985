//! Session rows, kept as JSON text.

use rusqlite::params;
use turnkeep_session_store::{AgentId, Row, SessionKey};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::database::{Database, bytes_at, integer, key_at, key_bytes, random_id};
use super::failure::{Attempt, Failure};
use super::schema::padding;
use crate::{Error, RowChange, RowPage, RowVersion, StoredRow};

const ONE: &str =
    "SELECT key, version, checksum, body FROM turnkeep_rows WHERE agent = ? AND key = ?";
const ALL: &str = "SELECT key, version, checksum, body FROM turnkeep_rows WHERE place IN (
    SELECT place FROM turnkeep_rows WHERE agent = ?) ORDER BY place";
const FIND: &str = "SELECT place, version FROM turnkeep_rows WHERE agent = ? AND key = ?";
const PUT: &str = "
    INSERT INTO turnkeep_rows (place, agent, recency, version, checksum, padding, key, body)
    VALUES (NULL, ?, ?, ?, ?, zeroblob(?), ?, ?)";
const UPDATE: &str = "UPDATE turnkeep_rows
    SET recency = ?, version = ?, checksum = ?, padding = zeroblob(?), body = ? WHERE place = ?";

/// A prefix with fewer keys than this is paged by sorting them, and any other by walking the rows
/// from the newest.
const MAX_SORTED: i64 = 2000;

/// A change to a row, serialised by the caller to spare the thread that all writes share.
#[derive(Debug)]
pub(super) struct Change {
    key: SessionKey,
    expected: Option<RowVersion>,
    /// The row's recency and its JSON.
    row: Option<(i64, String)>,
    /// Random, so that a row that is removed and made again never has an earlier version.
    version: i64,
}

impl Change {
    pub(super) fn new(change: &RowChange) -> Self {
        Self {
            key: change.key().clone(),
            expected: change.expected(),
            row: change.row().map(|row| (RowPage::recency(row), row.to_json())),
            version: random_id(),
        }
    }

    pub(super) fn is_removal(&self) -> bool {
        self.row.is_none()
    }
}

pub(super) fn one(db: &Database, agent: &AgentId, key: &SessionKey) -> Attempt<Vec<StoredRow>> {
    db.all(ONE, (agent.as_str(), key_bytes(key)), decode)
}

pub(super) fn all(db: &Database, agent: &AgentId) -> Attempt<Vec<StoredRow>> {
    db.all(ALL, [agent.as_str()], decode)
}

pub(super) fn exists(db: &Database, agent: &AgentId, key: &SessionKey) -> Attempt<bool> {
    Ok(find(db, agent, key)?.is_some())
}

pub(super) fn count(db: &Database, agent: &AgentId) -> Attempt<u64> {
    let count = db.first("SELECT count(*) FROM turnkeep_rows WHERE agent = ?", [agent.as_str()])?;
    Ok(count.map_or(0, |(count,): (i64,)| count.cast_unsigned()))
}

pub(super) fn page(db: &Database, agent: &AgentId, page: RowPage<'_>) -> Attempt<Vec<StoredRow>> {
    const NTH: &str =
        "SELECT 1 FROM turnkeep_rows WHERE agent = ? AND key >= ? AND key < ? LIMIT 1 OFFSET ?";
    // No UTF-8 has this byte, so it sorts after every key.
    const LAST: &[u8] = &[0xff];
    let (agent, from) = (agent.as_str(), page.prefix().as_bytes());
    let to = [from, LAST].concat();
    let is_common =
        from.is_empty() || db.first::<(i64,)>(NTH, (agent, from, &to, MAX_SORTED))?.is_some();
    let index = if is_common { "turnkeep_rows_by_recency" } else { "turnkeep_rows_by_key" };
    let sql = format!(
        "SELECT key, version, checksum, body FROM turnkeep_rows WHERE place IN (
            SELECT place FROM turnkeep_rows INDEXED BY {index}
            WHERE agent = ? AND key >= ? AND key < ? AND (recency, key) < (?, ?)
            ORDER BY recency DESC, key DESC LIMIT ?)
         ORDER BY recency DESC, key DESC"
    );
    let (recency, key) = page.after().map_or((i64::MAX, LAST), |(at, key)| (at, key_bytes(key)));
    db.all(&sql, (agent, from, &to, recency, key, integer(page.limit())), decode)
}

/// Makes all the changes, or none if a row is not as expected.
pub(super) fn swap(
    db: &Database,
    agent: &AgentId,
    changes: &[Change],
) -> Attempt<Vec<Option<RowVersion>>> {
    for change in changes {
        if find(db, agent, &change.key)?.map(|(_, version)| version) != change.expected {
            return Err(Error::Conflict { what: format!("the row of {}", change.key) }.into());
        }
    }
    changes.iter().map(|change| apply(db, agent, change)).collect()
}

/// Rebuilds the indexes if a row has been removed, since their free space may hold its key.
pub(super) fn forget_removed_keys(db: &Database) -> Attempt<()> {
    if db.execute("DELETE FROM turnkeep_stale_indexes WHERE id = 1", [])? > 0 {
        db.execute("REINDEX turnkeep_rows", [])?;
    }
    Ok(())
}

fn apply(db: &Database, agent: &AgentId, change: &Change) -> Attempt<Option<RowVersion>> {
    let place = find(db, agent, &change.key)?.map(|(place, _)| place);
    let Some((recency, body)) = &change.row else {
        db.execute("DELETE FROM turnkeep_rows WHERE place = ?", [place])?;
        db.execute("INSERT OR IGNORE INTO turnkeep_stale_indexes VALUES (1)", [])?;
        return Ok(None);
    };
    let (key, version) = (key_bytes(&change.key), change.version);
    let (checksum, padding) = (checksum(key, body.as_bytes()), padding(key.len() + body.len()));
    match place {
        Some(place) => db.execute(UPDATE, (recency, version, checksum, padding, body, place))?,
        None => db.execute(
            PUT,
            params![agent.as_str(), recency, version, checksum, padding, key, body],
        )?,
    };
    Ok(Some(RowVersion::new(version.cast_unsigned())))
}

fn find(db: &Database, agent: &AgentId, key: &SessionKey) -> Attempt<Option<(i64, RowVersion)>> {
    let found: Option<(i64, i64)> = db.first(FIND, (agent.as_str(), key_bytes(key)))?;
    Ok(found.map(|(place, version)| (place, RowVersion::new(version.cast_unsigned()))))
}

fn decode(found: &rusqlite::Row<'_>) -> Attempt<StoredRow> {
    let (key, body) = (key_at(found, 0)?, bytes_at(found, 3)?);
    let is_intact = checksum(bytes_at(found, 0)?, body) == found.get::<_, i64>(2)?;
    let row =
        str::from_utf8(body).ok().filter(|_| is_intact).and_then(|body| Row::parse(body).ok());
    let row =
        row.ok_or_else(|| Failure::Damaged(format!("the row of {key} fails its checksum")))?;
    Ok(StoredRow::new(key, row, RowVersion::new(found.get::<_, i64>(1)?.cast_unsigned())))
}

fn checksum(key: &[u8], body: &[u8]) -> i64 {
    xxh3_64_with_seed(body, xxh3_64(key)).cast_signed()
}
