//! Reads and writes of ownership records, which name the files that rows no longer list.

use turnkeep_session_store::internal::Record;
use turnkeep_session_store::{AgentId, Row, SessionKey};

use crate::{Append, Backend, Chunk, Error, Lease, ReadLog};

/// Writes ownership records so that they survive a power cut. Writing one twice changes nothing.
///
/// # Errors
///
/// Whatever the backend's reads and appends fail with. The row must then stay as it was.
pub async fn write_records(
    backend: &dyn Backend,
    lease: &Lease,
    records: &[Record],
) -> Result<(), Error> {
    for record in records {
        let present = read_whole(backend, lease.agent(), &record.name).await?;
        let text = record.text.as_bytes();
        // If the text is there already, this is a repeat of the first append, and only syncs it.
        let end = present.filter(|present| present.bytes() != text).map(|present| present.end());
        backend.append(Append::new(lease, &record.name, end, text)).await?;
    }
    if records.is_empty() { Ok(()) } else { backend.sync(lease).await }
}

/// Returns a row that lists every predecessor, also those that it keeps in a record.
///
/// # Errors
///
/// Whatever reading that record fails with.
pub async fn with_all_predecessors(
    backend: &dyn Backend,
    agent: &AgentId,
    row: &Row,
) -> Result<Row, Error> {
    let record = match row.older_predecessors_record() {
        Some(name) => read_whole(backend, agent, name).await?,
        None => None,
    };
    Ok(record.iter().map(Chunk::bytes).fold(row.clone(), Row::with_older_predecessors))
}

/// Returns the reservation of a key that has no row, as a row that names its owner.
///
/// # Errors
///
/// Whatever reading the reservation fails with.
pub async fn read_reservation(
    backend: &dyn Backend,
    agent: &AgentId,
    key: &SessionKey,
) -> Result<Option<Row>, Error> {
    let record = read_whole(backend, agent, &Record::reservation_name(key)).await?;
    Ok(record.and_then(|record| Record::read_reservation(record.bytes())))
}

pub(crate) async fn read_whole(
    backend: &dyn Backend,
    agent: &AgentId,
    log: &str,
) -> Result<Option<Chunk>, Error> {
    backend.read(ReadLog::last(agent, log, u64::MAX)).await
}
