//! Finds and removes the obsolete keys of a config file.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;
use turnkeep::Config;
use turnkeep::session_store::{ArchiveReason, archive_name};

use super::findings::{Findings, Verdict};

pub(super) fn check(path: &Path, fix: bool, findings: &mut Findings) {
    if let Err(cause) = check_keys(path, fix, findings) {
        findings.add(Verdict::Error, path.display(), cause);
    }
}

fn check_keys(path: &Path, fix: bool, findings: &mut Findings) -> io::Result<()> {
    let text = fs::read_to_string(path)?;
    let keys = Config::legacy_keys(&text);
    if keys.is_empty() {
        findings.add(Verdict::Ok, path.display(), "the config is valid");
        return Ok(());
    }
    let remedy = match fix {
        true => format!(
            "; removed it, and kept the original as {}",
            remove_keys(path, &text)?.display()
        ),
        false => String::new(),
    };
    for key in keys {
        let place = format!("{}:{}:{}", path.display(), key.line, key.column);
        findings.add(
            Verdict::of_fault(fix),
            place,
            format!("{} is no longer used{remedy}", key.key),
        );
    }
    Ok(())
}

/// Removes the obsolete keys, and returns the path of the backup. A symlink stays a symlink.
fn remove_keys(path: &Path, text: &str) -> io::Result<PathBuf> {
    let path = path.canonicalize()?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let original =
        path.with_file_name(archive_name(&name, ArchiveReason::Backup, SystemTime::now()));
    write_like(&path, text)?.persist_noclobber(&original)?;
    write_like(&path, &Config::without_legacy_keys(text))?.persist(&path)?;
    Ok(original)
}

/// Writes and syncs a temporary file beside `model`, with the same owner and permissions.
///
/// A config holds secrets, so its copy must be no easier to read.
fn write_like(model: &Path, text: &str) -> io::Result<NamedTempFile> {
    let (mut file, metadata) =
        (NamedTempFile::new_in(model.with_file_name(""))?, model.metadata()?);
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        fchown(&file, Some(metadata.uid()), Some(metadata.gid()))?;
    }
    file.as_file().set_permissions(metadata.permissions())?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}
