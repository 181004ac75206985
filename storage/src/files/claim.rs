//! Leases between processes.
//!
//! A process keeps one *holder* file locked for as long as it lives, and each of its leases is a
//! *claim* file that names the holder. So a lease ends with its process, and costs no descriptor.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use super::disk::{self, At, Identity};
use crate::Error;

const HOLDER: &str = ".holder";
const CLAIM: &str = ".lease";

/// The claims on the keys of one store.
#[derive(Debug)]
pub(super) struct Claims {
    folder: PathBuf,
    holder: Mutex<Option<Arc<Holder>>>,
}

/// The locked file that shows this process to be alive.
#[derive(Debug)]
struct Holder {
    name: String,
    path: PathBuf,
    identity: Identity,
    /// Claims that have ended, but whose files could be neither removed nor emptied.
    stuck: Mutex<Vec<(PathBuf, Identity)>>,
    _locked: File,
}

/// This process's claim on one key. Dropping it does file work.
#[derive(Debug)]
pub(super) struct Claim {
    path: PathBuf,
    identity: Identity,
    holder: Arc<Holder>,
}

impl Claims {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, holder: Mutex::new(None) }
    }

    /// Claims `key`, unless a living process has.
    pub(super) fn try_claim(&self, key: &str) -> Result<Option<Claim>, Error> {
        let holder = self.holder()?;
        let stays = |(path, identity): &(PathBuf, Identity)| {
            identity.is_at(path) && fs::remove_file(path).is_err()
        };
        holder.stuck.lock().retain(stays);
        let path = self.folder.join(format!("{:032x}{CLAIM}", xxh3_128(key.as_bytes())));
        let file = disk::create(disk::private().create(true), &path).at(&path)?;
        let Some(identity) = self.seize(&file, &path).at(&path)? else { return Ok(None) };
        let content = format!("{}\n{key}", holder.name);
        let claim = Claim { path, identity, holder };
        disk::write_at(&file, 0, content.as_bytes()).at(&claim.path)?;
        Ok(Some(claim))
    }

    /// Returns the keys that living processes have claimed.
    pub(super) fn keys(&self) -> Result<Vec<String>, Error> {
        let mut keys = Vec::new();
        for path in self.paths(CLAIM)? {
            let content =
                disk::if_present(disk::read_past_lock(&path)).at(&path)?.unwrap_or_default();
            keys.extend(self.living_key(&content).at(&path)?);
        }
        Ok(keys)
    }

    /// Empties a claim file that is new or was left by the dead, and keeps it locked while open.
    ///
    /// The lock makes rivals decide one at a time. The name is checked last, because the holder may
    /// have removed the file and exited since it was opened.
    fn seize(&self, file: &File, path: &Path) -> io::Result<Option<Identity>> {
        if !disk::granted(file.try_lock())? {
            return Ok(None);
        }
        let (identity, metadata) = Identity::of(file)?;
        if metadata.len() > 0 {
            let mut content = Vec::new();
            io::Read::read_to_end(&mut &*file, &mut content)?;
            if self.living_key(&content)?.is_some() {
                return Ok(None);
            }
            file.set_len(0)?;
        }
        Ok(Some(identity).filter(|identity| identity.is_at(path)))
    }

    fn living_key(&self, claim: &[u8]) -> io::Result<Option<String>> {
        let claim = String::from_utf8_lossy(claim);
        let Some((holder, key)) = claim.split_once('\n') else { return Ok(None) };
        if Uuid::try_parse(holder).is_err() {
            return Ok(None);
        }
        let path = self.folder.join(format!("{holder}{HOLDER}"));
        let Some(file) = disk::if_present(File::open(path))? else { return Ok(None) };
        Ok((!disk::granted(file.try_lock_shared())?).then(|| key.to_owned()))
    }

    /// Returns this process's holder, made anew if there is none yet or somebody has removed it.
    fn holder(&self) -> Result<Arc<Holder>, Error> {
        let mut current = self.holder.lock();
        loop {
            if let Some(holder) = current.as_ref().filter(|own| own.identity.is_at(&own.path)) {
                return Ok(holder.clone());
            }
            self.sweep()?;
            *current = Some(Arc::new(Holder::create(&self.folder)?));
        }
    }

    /// Removes what dead processes left behind.
    fn sweep(&self) -> Result<(), Error> {
        for path in self.paths(HOLDER)? {
            let Some(file) = disk::if_present(File::open(&path)).at(&path)? else { continue };
            if disk::granted(file.try_lock_shared()).at(&path)? {
                disk::if_present(fs::remove_file(&path)).at(&path)?;
            }
        }
        for path in self.paths(CLAIM)? {
            let Some(file) = disk::if_present(disk::private().open(&path)).at(&path)? else {
                continue;
            };
            if self.seize(&file, &path).at(&path)?.is_some() {
                fs::remove_file(&path).at(&path)?;
            }
        }
        Ok(())
    }

    fn paths(&self, suffix: &str) -> Result<Vec<PathBuf>, Error> {
        let entries = disk::entries(&self.folder)?.into_iter();
        Ok(entries.filter(|(name, _)| name.ends_with(suffix)).map(|(_, at)| at.path()).collect())
    }
}

impl Holder {
    fn create(folder: &Path) -> Result<Self, Error> {
        let name = Uuid::new_v4().to_string();
        let path = folder.join(format!("{name}{HOLDER}"));
        let file = disk::create(disk::private().create_new(true), &path).at(&path)?;
        let (identity, _) = file.lock().and_then(|()| Identity::of(&file)).at(&path)?;
        Ok(Self { name, path, identity, stuck: Mutex::default(), _locked: file })
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // One that stays behind is unlocked, so the next process sweeps it away.
        let _ = fs::remove_file(&self.path);
    }
}

impl Claim {
    /// Returns false once somebody has removed the claim by hand.
    pub(super) fn is_held(&self) -> bool {
        self.identity.is_at(&self.path)
    }

    /// Drops the claim, and fails if its file still names the key.
    pub(super) fn end(self) -> Result<(), Error> {
        let (path, holder) = (self.path.clone(), self.holder.clone());
        drop(self);
        if holder.stuck.lock().iter().all(|(stuck, _)| *stuck != path) {
            return Ok(());
        }
        Err(io::Error::other("the lease's file can be neither removed nor emptied")).at(&path)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.is_held()
            && let Err(error) = fs::remove_file(&self.path)
        {
            tracing::warn!(path = %self.path.display(), %error, "could not end a lease");
            // An empty claim is free for the taking.
            if fs::write(&self.path, "").is_err() {
                self.holder.stuck.lock().push((self.path.clone(), self.identity));
            }
        }
    }
}
