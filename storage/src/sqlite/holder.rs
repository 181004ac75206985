//! The lock files by which a lease ends with its process.
//!
//! A handle that takes leases keeps one file `<database>-holder-<number>` locked, and each of its
//! leases names that number. The files are empty, and are used again instead of being removed.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::path::{Path, PathBuf};

use turnkeep_session_store::{AgentId, SessionKey};

use super::database::{Database, key_at};
use super::failure::Attempt;
use crate::Error;
use crate::files::disk::{self, At};

/// The locked file that shows this handle to be alive.
#[derive(Debug)]
pub(super) struct Holder {
    pub(super) number: i64,
    _locked: File,
}

impl Holder {
    /// Locks the first file that is free.
    pub(super) fn take(database: &Path) -> Result<Self, Error> {
        let mut number = 0;
        loop {
            let path = path_of(database, number);
            let file = disk::private().create(true).open(&path).at(&path)?;
            if disk::granted(file.try_lock()).at(&path)? {
                return Ok(Self { number, _locked: file });
            }
            number += 1;
        }
    }
}

pub(super) fn is_alive(database: &Path, number: i64) -> Result<bool, Error> {
    let path = path_of(database, number);
    let Some(file) = disk::if_present(File::open(&path)).at(&path)? else { return Ok(false) };
    Ok(!disk::granted(file.try_lock_shared()).at(&path)?)
}

/// Returns the keys that living holders have leased, by token.
pub(super) fn living_leases(db: &Database, agent: &AgentId) -> Attempt<HashMap<i64, SessionKey>> {
    const LEASES: &str = "SELECT key, token, holder FROM turnkeep_leases WHERE agent = ?";
    let mut holders = HashMap::new();
    let leases = db.all(LEASES, [agent.as_str()], |lease| {
        let is_alive = match holders.entry(lease.get(2)?) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let is_alive = is_alive(&db.path, *new.key())?;
                *new.insert(is_alive)
            }
        };
        Ok(is_alive.then_some((lease.get(1)?, key_at(lease, 0)?)))
    })?;
    Ok(leases.into_iter().flatten().collect())
}

fn path_of(database: &Path, number: i64) -> PathBuf {
    disk::with_suffix(database, &format!("-holder-{number}"))
}
