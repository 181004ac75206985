//! Keeps pins and standing rules in view when someone else writes the summary, and pins across a
//! timed reset.

use turnkeep_compaction::{
    PinChange, PreservedText, PreservedTextSearch, preserved, restore_pins_entry,
};
use turnkeep_session_store::Row;
use turnkeep_storage::Lease;
use turnkeep_transcript::{Branch, walk};

use super::LeasedSession;
use crate::Error;
use crate::shared::Shared;
use crate::stored::{Journal, Log, Next};

/// The row's hint that the transcript holds pins or rules. It spares all other sessions a full read.
const CARRIES_FIELD: &str = "turnkeepCarries";

impl LeasedSession {
    /// Called before anything that is to be carried is stored.
    pub(crate) async fn note_carrying(&mut self) -> Result<(), Error> {
        if self.row().contains(CARRIES_FIELD) {
            return Ok(());
        }
        self.update_row(|row| Ok(row.set(CARRIES_FIELD, true)?)).await
    }

    /// Finds what another program's compaction left behind. The transcript is read once for each.
    pub(crate) async fn recover_preserved(&mut self) -> Result<(), Error> {
        let is_carrying = self.row().contains(CARRIES_FIELD);
        let Some(search) =
            is_carrying.then(|| PreservedTextSearch::if_needed(self.branch())).flatten()
        else {
            return Ok(());
        };
        self.restore_pins(search_whole(self.log(), &self.lease, search).await?).await
    }

    pub(super) async fn restore_pins(&mut self, preserved: PreservedText) -> Result<(), Error> {
        if let Some(draft) = restore_pins_entry(preserved) {
            self.note_carrying().await?;
            self.append(draft).await?;
        } else if self.row().contains(CARRIES_FIELD) {
            self.update_row(|row| {
                row.remove(CARRIES_FIELD);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

/// Begins the transcript of the row `new` with the pins of `old`, whose session a reset rule has ended.
///
/// The caller stores `new` afterwards, so that a failure here leaves the pins in the old session.
pub(crate) async fn carry_over_reset(
    shared: &Shared,
    lease: &Lease,
    old: &Row,
    new: &mut Row,
) -> Result<(), Error> {
    let locate = |row| shared.storage.locate(lease.agent(), lease.key(), row);
    let (Some(ended), Some(begun), Some(session)) =
        (locate(old).await?, locate(new).await?, new.session_id())
    else {
        return Ok(());
    };
    let branch = ended.run(Branch::resume()).await?;
    // A fork or a restored checkpoint can have pins in view that its row has no hint of.
    let in_force =
        match PreservedTextSearch::if_needed(&branch).filter(|_| old.contains(CARRIES_FIELD)) {
            Some(search) => search_whole(&ended, lease, search).await?,
            None => preserved(&branch),
        };
    let mut pins = PreservedText::default();
    in_force.pins().iter().for_each(|pin| pins.apply(&PinChange::Pin(pin.clone())));
    let Some(draft) = restore_pins_entry(pins) else { return Ok(()) };
    let now = shared.now();
    Journal::new(begun)
        .append(lease, draft, &shared.header(lease.key(), new, &session, now), now)
        .await?;
    shared.backend().sync(lease).await?;
    Ok(new.set(CARRIES_FIELD, true)?)
}

async fn search_whole(
    log: &Log,
    lease: &Lease,
    mut search: PreservedTextSearch,
) -> Result<PreservedText, Error> {
    let mut reading = log.reading(walk());
    while let Next::Batch(entries) = reading.next().await? {
        lease.progress();
        entries.iter().for_each(|entry| search.feed(entry));
    }
    Ok(search.finish())
}
