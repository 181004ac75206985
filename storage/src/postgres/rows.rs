//! Session rows, kept as JSON text.

use std::sync::Arc;

use turnkeep_session_store::{AgentId, Row};

use super::database::{Database, answer, column, key_at, key_bytes, malformed, random_id};
use super::failure::{Failure, Refusal};
use super::leases::Fence;
use super::statement::values;
use crate::{Error, ReadRows, RowPage, RowVersion, StoredRow, SwapRows};

const ONE: &str =
    "SELECT key, version, body FROM turnkeep_rows WHERE agent = $1 AND key_hash = sha256($2)";
const ALL: &str =
    "SELECT key, version, body FROM turnkeep_rows WHERE agent = $1 ORDER BY added_by, place";
/// Reads one page. The indexes hold only a key's first 512 bytes, so each condition on a key comes
/// twice: on those bytes, for the index, and on the whole key. A `CASE` keeps the planner from
/// counting the condition twice. No UTF-8 has the byte 0xff.
pub(super) const PAGE: &str = "
    SELECT key, version, body FROM turnkeep_rows
    WHERE agent = $1
      AND (length($2) = 0 OR (
          substr(key, 1, 512) BETWEEN substr($2, 1, 512) AND substr($2, 1, 512) || decode('ff', 'hex')
          AND CASE WHEN position($2 IN key) = 1 THEN true END))
      AND ($3 IS NULL OR (
          (turnkeep_recency(body), substr(key, 1, 512)) <= ($3, substr($4, 1, 512))
          AND CASE WHEN turnkeep_recency(body) = $3 THEN key < $4 ELSE true END))
    ORDER BY turnkeep_recency(body) DESC, substr(key, 1, 512) DESC, key DESC
    LIMIT $5";
const COUNT: &str = "SELECT count(*) FROM turnkeep_rows WHERE agent = $1";
const SWAP: &str = "SELECT (turnkeep_swap($1, $2, $3, $4, $5, $6))[1]";

pub(super) async fn read(
    database: &Arc<Database>,
    request: ReadRows<'_>,
) -> Result<Vec<StoredRow>, Error> {
    if let Some(page) = request.page()
        && let Some(rows) = read_page(database, request.agent(), page).await?
    {
        return rows.iter().map(decode).collect();
    }
    let agent = request.agent().as_str().to_owned();
    let (statement, values) = match request.key() {
        Some(key) => (ONE, values![agent, key_bytes(key)]),
        None => (ALL, values![agent]),
    };
    database.query(statement, values).await?.iter().map(decode).collect()
}

/// Returns `None` if the tables are as release 0.1 made them, which a read-only role cannot change.
async fn read_page(
    database: &Arc<Database>,
    agent: &AgentId,
    page: RowPage<'_>,
) -> Result<Option<Vec<tokio_postgres::Row>>, Error> {
    let values = values![
        agent.as_str().to_owned(),
        page.prefix().as_bytes().to_vec(),
        page.after().map(|(recency, _)| recency),
        page.after().map(|(_, key)| key_bytes(key)),
        i64::try_from(page.limit()).ok(),
    ];
    match database.query_keeping(PAGE, values, ()).await {
        Err(Failure::NoSuchFunction(_)) => Ok(None),
        outcome => outcome.map(Some).map_err(Failure::into_error),
    }
}

pub(super) async fn count(database: &Arc<Database>, agent: &AgentId) -> Result<u64, Error> {
    let rows = database.query(COUNT, values![agent.as_str().to_owned()]).await?;
    answer(&rows).map(i64::cast_unsigned)
}

fn decode(found: &tokio_postgres::Row) -> Result<StoredRow, Error> {
    let key = key_at(found, 0)?;
    let row = Row::parse(column(found, 2)?)
        .map_err(|_| malformed(&format!("the row of {key} is not a JSON object")))?;
    Ok(StoredRow::new(key, row, RowVersion::new(column::<i64>(found, 1)?.cast_unsigned())))
}

pub(super) async fn swap(
    database: &Arc<Database>,
    request: SwapRows<'_>,
) -> Result<Vec<Option<RowVersion>>, Error> {
    let fence = Fence::new(request.lease())?;
    let changes = request.changes();
    let keys: Vec<_> = changes.iter().map(|change| key_bytes(change.key())).collect();
    let versions: Vec<_> =
        changes.iter().map(|change| change.expected().map(|old| old.get().cast_signed())).collect();
    let bodies: Vec<_> = changes.iter().map(|change| change.row().map(Row::to_json)).collect();

    let values = values![
        random_id(),
        fence.token(),
        request.agent().as_str().to_owned(),
        keys,
        versions,
        bodies
    ];
    let explain = |refusal| {
        let stale =
            if let Refusal::Conflict(Some(index)) = refusal { changes.get(index) } else { None };
        Error::Conflict {
            what: stale.map_or("a row".into(), |change| format!("the row of {}", change.key())),
        }
    };
    let version: i64 = answer(&fence.write(database, SWAP, values, explain).await?)?;
    Ok(changes
        .iter()
        .map(|change| change.row().map(|_| RowVersion::new(version.cast_unsigned())))
        .collect())
}
