//! Resolves a route to its row and lease, given the rows that exist already.

use futures_lite::future::zip;
use futures_util::future::OptionFuture;
use turnkeep_session_store::{Route, Row};
use turnkeep_storage::internal::read_reservation;
use turnkeep_storage::{self as storage, Lease};

use crate::Error;
use crate::sessions::shared::Shared;
use crate::store::RowCell;

/// Returns the place that a route leads to, with the row that is there.
///
/// A conversation without a row leads to the key that is reserved for it, if there is one.
pub(crate) async fn follow(shared: &Shared, route: &Route<'_>) -> Result<RowCell, Error> {
    let read = |agent, key| RowCell::read(&shared.storage, agent, key);
    let separate = OptionFuture::from(route.separate_key().map(|key| read(route.agent(), key)));
    let (usual, separate) = zip(read(route.agent(), route.key()), separate).await;
    let mut cells = [usual].into_iter().chain(separate).collect::<Result<Vec<_>, _>>()?;
    let former_keys = route.former_keys(&shared.config.named_agents());
    let first_former = cells.len();
    let choose = |rows: &[Option<Row>]| {
        let (present, former) = rows.split_at(first_former);
        let has_separate_row = matches!(present, [_, Some(_)]);
        let chosen =
            usize::from(route.choose(present[0].as_ref(), has_separate_row) != route.key());
        let is_kept = |(row, place): (&Option<Row>, _)| {
            row.as_ref().is_some_and(|row| route.keeps(place, row))
        };
        let kept =
            former.iter().zip(&former_keys).position(is_kept).filter(|_| present[chosen].is_none());
        kept.map_or(chosen, |index| first_former + index)
    };

    let mut rows: Vec<_> = cells.iter().map(|cell| cell.get().cloned()).collect();
    if rows[choose(&rows)].is_none() {
        for place in &former_keys {
            let cell = read(&place.agent, &place.key).await?;
            rows.push(cell.get().cloned());
            cells.push(cell);
        }
    }
    if rows[choose(&rows)].is_none() && route.reservation(route.key()).is_some() {
        for (row, cell) in rows.iter_mut().zip(&cells).filter(|(row, _)| row.is_none()) {
            *row = read_reservation(shared.backend(), cell.agent(), cell.key()).await?;
        }
    }
    Ok(cells.swap_remove(choose(&rows)))
}

/// Leases the route's key. Someone else may claim it during the wait, which changes the answer.
///
/// The usual key is asked for before anything is read, which keeps turns in their order.
pub(crate) async fn lease(shared: &Shared, route: &Route<'_>) -> Result<(Lease, RowCell), Error> {
    if let Err(too_long) = route.check_length()
        && follow(shared, route).await?.get().is_none()
    {
        return Err(too_long.into());
    }
    let (mut agent, mut key) = (route.agent().clone(), route.key().clone());
    loop {
        let lease = match shared.lease(&agent, &key).await {
            // The key that is busy may turn out to be another sender's.
            busy @ Err(storage::Error::Busy { .. }) => busy,
            lease => Ok(lease?),
        };
        let mut row = follow(shared, route).await?;
        if (row.agent(), row.key()) == (&agent, &key) {
            let (lease, is_own_store) = (lease?, agent == *route.agent());
            match route.relocation(&key, row.get()).filter(|_| is_own_store) {
                Some(own_key) => row = row.move_to(&lease, own_key).await?,
                None => return Ok((lease, row)),
            }
        }
        (agent, key) = (row.agent().clone(), row.key().clone());
    }
}
