//! Preserves pins and standing rules across another program's summary, and pins across a timed
//! reset.

use turnkeep_compaction::internal::{PreservedTextSearch, preserved, restore_pins_entry};
use turnkeep_compaction::{PinChange, PreservedText};
use turnkeep_session_store::Row;
use turnkeep_session_store::internal::RowFlag;
use turnkeep_storage::Lease;
use turnkeep_transcript::{Branch, walk};

use super::LeasedSession;
use crate::Error;
use crate::sessions::shared::Shared;
use crate::store::{Journal, Log, Next};

impl LeasedSession {
    /// Restores preserved text that another program's compaction dropped. The transcript is read
    /// once for each such compaction.
    pub(crate) async fn recover_preserved(&mut self) -> Result<(), Error> {
        let is_carrying = self.row().has_flag(RowFlag::HasPreservedText);
        let Some(search) =
            is_carrying.then(|| PreservedTextSearch::if_needed(self.branch())).flatten()
        else {
            return Ok(());
        };
        self.restore_pins(search_whole(self.log(), &self.lease, search).await?).await
    }

    /// Appends an entry that brings preserved text back into view, and sets the row's flag to match.
    pub(super) async fn restore_pins(&mut self, preserved: PreservedText) -> Result<(), Error> {
        let entry = restore_pins_entry(preserved);
        self.set_flag(RowFlag::HasPreservedText, entry.is_some()).await?;
        if let Some(draft) = entry {
            self.append(draft).await?;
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
    let in_force = match PreservedTextSearch::if_needed(&branch)
        .filter(|_| old.has_flag(RowFlag::HasPreservedText))
    {
        Some(search) => search_whole(&ended, lease, search).await?,
        None => preserved(&branch),
    };
    let mut pins = PreservedText::default();
    in_force.pins().iter().for_each(|pin| pins.apply(&PinChange::Pin(pin.clone())));
    let Some(draft) = restore_pins_entry(pins) else { return Ok(()) };
    let now = shared.now();
    Journal::new(begun)
        .append(lease, vec![draft], &shared.header(lease.key(), new, &session, now), now)
        .await?;
    shared.backend().sync(lease).await?;
    new.set_flag(RowFlag::HasPreservedText, true);
    Ok(())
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
