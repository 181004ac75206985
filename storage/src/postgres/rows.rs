//! Session rows, kept as JSON text.

use std::sync::Arc;

use turnkeep_session_store::Row;

use super::connections::{Refusal, values};
use super::database::{Database, answer, column, key_at, key_bytes, malformed, random_id};
use super::leases::Fence;
use crate::{Error, ReadRows, RowVersion, StoredRow, SwapRows};

const ONE: &str =
    "SELECT key, version, body FROM turnkeep_rows WHERE agent = $1 AND key_hash = sha256($2)";
const ALL: &str =
    "SELECT key, version, body FROM turnkeep_rows WHERE agent = $1 ORDER BY added_by, place";
const SWAP: &str = "SELECT (turnkeep_swap($1, $2, $3, $4, $5, $6))[1]";

pub(super) async fn read(
    database: &Arc<Database>,
    request: ReadRows<'_>,
) -> Result<Vec<StoredRow>, Error> {
    let agent = request.agent().as_str().to_owned();
    let (statement, values) = match request.key() {
        Some(key) => (ONE, values![agent, key_bytes(key)]),
        None => (ALL, values![agent]),
    };
    database.query(statement, values).await?.iter().map(decode).collect()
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
