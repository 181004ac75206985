//! The checks that a command makes before it changes files.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use turnkeep::session_store::MaintenancePlan;
use turnkeep_session_store::StoreFolder;
use turnkeep_session_store::internal::Document;

use crate::failure::Result;
use crate::home::Store;

/// Refuses a store that belongs to another user.
///
/// Files are written for their owner alone, so under `sudo` they would shut the gateway out.
#[cfg(unix)]
pub(crate) fn check_owner(path: &Path) -> Result {
    use std::os::unix::fs::MetadataExt;

    let user = rustix::process::geteuid().as_raw();
    match path.metadata().map(|metadata| metadata.uid()) {
        Ok(owner) if owner != user => Err(format!(
            "{} belongs to user {owner}, who could not read what user {user} writes; \
             run this as its owner",
            path.display()
        )
        .into()),
        _ => Ok(()),
    }
}

#[cfg(not(unix))]
pub(crate) fn check_owner(_path: &Path) -> Result {
    Ok(())
}

/// Refuses a cleanup that would remove a transcript that another store in the folder uses.
///
/// To a mistyped store, an old copy of one or a neighbour, another store's transcripts look like
/// orphans.
pub(crate) async fn check_other_stores(store: &Store, plan: &MaintenancePlan) -> Result {
    let (path, rows) = (&store.path, store.rows().await?);
    let folder = StoreFolder::of_store(path);
    let own: HashSet<_> = rows.iter().filter_map(|(_, row)| folder.transcript_name(row)).collect();
    let doomed: HashSet<_> = plan.files().iter().map(|file| file.name()).collect();

    for entry in fs::read_dir(path.with_file_name(""))? {
        let other = entry?.path();
        let Some(document) = read_store(&other).filter(|_| other != *path) else { continue };
        let mut theirs = document.iter().filter_map(|(_, row)| folder.transcript_name(row));
        if let Some(name) = theirs.find(|name| doomed.contains(&**name) && !own.contains(name)) {
            return Err(format!(
                "a cleanup of {} would remove {name}, which {} uses; \
                 check --store, or use --agent, which knows of the other stores",
                path.display(),
                other.display()
            )
            .into());
        }
    }
    Ok(())
}

fn read_store(path: &Path) -> Option<Document> {
    let could_be_one = path.extension()? == "json" && path.is_file();
    could_be_one.then(|| Document::parse(&fs::read(path).ok()?).ok())?
}
