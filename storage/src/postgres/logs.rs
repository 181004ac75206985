//! Logs, kept as pieces of bytes that are indexed by offset.

use std::sync::Arc;

use tokio_postgres::Row;

use super::database::{Database, answer, column, malformed, random_id};
use super::failure::Refusal;
use super::leases::Fence;
use super::statement::values;
use crate::naming::check_log_name;
use crate::{Append, Chunk, Error, LogInfo, LogPage, Position, ReadLog, Remove, Rename};

/// Reads a log's end and bytes in one statement, so that they are of the same moment. A NULL start
/// means the last bytes.
pub(super) const READ: &str = "
    SELECT log.generation, log.len, slice.bytes
    FROM turnkeep_logs log
    CROSS JOIN LATERAL (SELECT least(coalesce($3, greatest(log.len - $4, 0)), log.len) AS start) span
    LEFT JOIN LATERAL turnkeep_slices(log.generation, span.start, span.start + least($4, log.len - span.start)) slice ON true
    WHERE log.agent = $1 AND log.name = $2
    ORDER BY slice.start";
const APPEND: &str = "SELECT turnkeep_append($1, $2, $3, $4, $5, $6)";
const RENAME: &str = "SELECT turnkeep_rename($1, $2, $3, $4, $5, $6, $7)";
const REMOVE: &str = "SELECT (turnkeep_remove($1, $2, $3, $4))[1] > 0";
pub(super) const LIST: &str = "
    SELECT log.name, log.len, log.modified_at, lease.token IS NOT NULL
    FROM turnkeep_logs log
    LEFT JOIN turnkeep_leases lease ON lease.token = log.writer AND lease.expires_at > statement_timestamp()
    WHERE log.agent = $1 AND log.name LIKE $2 AND log.name > $3
    ORDER BY log.name
    LIMIT $4";

pub(super) async fn read(
    database: &Arc<Database>,
    request: ReadLog<'_>,
) -> Result<Option<Chunk>, Error> {
    let span = request.span();
    let agent = request.agent().as_str().to_owned();
    let values =
        values![agent, name(request.log())?, span.start().map(bigint), bigint(span.count())];
    let slices = database.query(READ, values).await?;
    let Some(first) = slices.first() else { return Ok(None) };

    let end = position(column(first, 0)?, column(first, 1)?);
    if request.earlier().is_some_and(|earlier| !end.extends(earlier)) {
        return Err(Error::log_changed(request.log()));
    }
    let slices = slices.iter().filter_map(|slice| column::<Option<&[u8]>>(slice, 2).transpose());
    let bytes = slices.collect::<Result<Vec<_>, _>>()?.concat();
    let range = span.within(end.len());
    if bytes.len() as u64 != range.end - range.start {
        return Err(malformed(&format!("log {:?} has pieces missing", request.log())));
    }
    Ok(Some(Chunk::new(range.start, bytes, end)))
}

pub(super) async fn append(
    database: &Arc<Database>,
    request: Append<'_>,
) -> Result<Position, Error> {
    let fence = Fence::new(Some(request.lease()))?;
    let values = values![
        fence.token(),
        request.lease().agent().as_str().to_owned(),
        name(request.log())?,
        request.expected().map(|end| end.generation().cast_signed()),
        request.expected().map_or(0, |end| bigint(end.len())),
        request.bytes().to_vec(),
    ];
    new_end(&fence.write(database, APPEND, values, |_| Error::log_changed(request.log())).await?)
}

pub(super) async fn rename(
    database: &Arc<Database>,
    request: Rename<'_>,
) -> Result<Position, Error> {
    let fence = Fence::new(request.lease())?;
    let values = values![
        random_id(),
        fence.token(),
        request.agent().as_str().to_owned(),
        name(request.from())?,
        name(request.to())?,
        request.replaced().map(|end| end.generation().cast_signed()),
        request.replaced().map(|end| bigint(end.len())),
    ];
    let explain = |refusal| match refusal {
        Refusal::NotFound => Error::NotFound { name: request.from().to_owned() },
        Refusal::InUse(name) => in_use(&name),
        _ => Error::log_changed(request.to()),
    };
    new_end(&fence.write(database, RENAME, values, explain).await?)
}

pub(super) async fn remove(database: &Arc<Database>, request: Remove<'_>) -> Result<bool, Error> {
    let fence = Fence::new(request.lease())?;
    let values = values![
        random_id(),
        fence.token(),
        request.agent().as_str().to_owned(),
        name(request.log())?
    ];
    answer(&fence.write(database, REMOVE, values, |_| in_use(request.log())).await?)
}

pub(super) async fn list(
    database: &Arc<Database>,
    page: LogPage<'_>,
) -> Result<Vec<LogInfo>, Error> {
    // Postgres takes no NUL in text, and no log's name has one.
    if page.prefix().contains('\0') {
        return Ok(Vec::new());
    }
    let after = page.after().and_then(|name| name.split('\0').next()).unwrap_or_default();
    let literal = page.prefix().replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
    let values = values![
        page.agent().as_str().to_owned(),
        literal + "%",
        after.to_owned(),
        i64::try_from(page.limit()).ok(),
    ];
    let info = |log: &Row| {
        let size = column::<i64>(log, 1)?.cast_unsigned();
        Ok(LogInfo::new(column::<&str>(log, 0)?, size, column(log, 2)?)
            .with_locked(column(log, 3)?))
    };
    database.query(LIST, values).await?.iter().map(info).collect()
}

fn name(log: &str) -> Result<String, Error> {
    check_log_name(log).map(|()| log.to_owned())
}

/// Clamps an offset to one beyond any log, which leaves the server room to add a length to it.
fn bigint(offset: u64) -> i64 {
    offset.min(1 << 62).cast_signed()
}

fn position(generation: i64, len: i64) -> Position {
    Position::new(generation.cast_unsigned(), len.cast_unsigned())
}

fn new_end(rows: &[Row]) -> Result<Position, Error> {
    match answer::<Vec<i64>>(rows)?[..] {
        [generation, len] => Ok(position(generation, len)),
        _ => Err(malformed("a function gave no position")),
    }
}

fn in_use(log: &str) -> Error {
    Error::busy(format!("log {log:?}"))
}
