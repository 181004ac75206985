//! The process's watchdog thread, which touches transcript locks and releases those held too long.

use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;

use super::lock_set::LockSet;

/// Short enough that every lock is touched at least once a second.
const INTERVAL: Duration = Duration::from_millis(500);

/// The sets that are new since the last round, or `None` while the thread is not running.
static ARRIVALS: Mutex<Option<Vec<Weak<LockSet>>>> = Mutex::new(None);

/// Watches `locks` until they are dropped. The thread stops when nothing is left to watch.
pub(super) fn watch(locks: &Arc<LockSet>) -> io::Result<()> {
    let mut arrivals = ARRIVALS.lock();
    if arrivals.is_none() {
        thread::Builder::new().name("turnkeep-locks".into()).spawn(patrol)?;
    }
    arrivals.get_or_insert_default().push(Arc::downgrade(locks));
    Ok(())
}

fn patrol() {
    let mut round = Vec::new();
    loop {
        thread::sleep(INTERVAL);
        round.append(ARRIVALS.lock().get_or_insert_default());
        round.retain(|locks| locks.upgrade().inspect(|locks| locks.tend()).is_some());
        if round.is_empty() && ARRIVALS.lock().take_if(|new| new.is_empty()).is_some() {
            return;
        }
    }
}
