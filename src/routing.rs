//! Follows a route to the row that it leads to, given who is there already.

use turnkeep_session_store::Route;
use turnkeep_storage::{self as storage, Lease};

use crate::Error;
use crate::shared::Shared;
use crate::stored::RowCell;

/// Returns the place that a route leads to, with the row that is there.
pub(crate) async fn follow(shared: &Shared, route: &Route<'_>) -> Result<RowCell, Error> {
    let mut chosen = RowCell::read(&shared.storage, route.agent(), route.key()).await?;
    if let Some(separate_key) = route.separate_key() {
        let separate = RowCell::read(&shared.storage, route.agent(), separate_key).await?;
        if route.choose(chosen.get(), separate.get().is_some()) == separate_key {
            chosen = separate;
        }
    }
    if chosen.get().is_none() {
        for place in route.former_keys(&shared.config.named_agents()) {
            let former = RowCell::read(&shared.storage, place.agent(), place.key()).await?;
            if former.get().is_some_and(|row| route.keeps(&place, row)) {
                return Ok(former);
            }
        }
    }
    Ok(chosen)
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
        let row = follow(shared, route).await?;
        if (row.agent(), row.key()) == (&agent, &key) {
            return Ok((lease?, row));
        }
        (agent, key) = (row.agent().clone(), row.key().clone());
    }
}
