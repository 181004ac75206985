//! File operations that the rest of the backend shares, and all that differs between platforms.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Error;

/// An extension trait that adds the path to an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::io(path, cause))
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A file's identity, which tells it from others that have had its name.
///
/// File systems reuse an inode at once, so the time of creation is part of it. That time is not
/// enough alone: NTFS gives a new file the time of one that had its name a moment ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    /// On Windows, the file's index.
    pub(super) inode: u64,
    pub(super) created: Option<SystemTime>,
}

impl Identity {
    /// Returns an open file's identity and metadata.
    pub(super) fn of(file: &File) -> io::Result<(Self, Metadata)> {
        let metadata = file.metadata()?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
        #[cfg(windows)]
        let inode = winapi_util::file::information(file)?.file_index();
        #[cfg(not(any(unix, windows)))]
        let inode = 0;
        Ok((Self { inode, created: metadata.created().ok() }, metadata))
    }

    /// Returns the identity and metadata of the file that `path` leads to.
    pub(super) fn at(path: &Path) -> io::Result<(Self, Metadata)> {
        #[cfg(unix)]
        return fs::metadata(path).map(|metadata| {
            let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
            (Self { inode, created: metadata.created().ok() }, metadata)
        });
        #[cfg(not(unix))]
        Self::of(&File::open(path)?)
    }

    /// Returns whether `path` still leads to this file.
    pub(super) fn is_at(self, path: &Path) -> bool {
        Self::at(path).is_ok_and(|(found, _)| found == self)
    }
}

/// Returns options for reading and writing a file that, if created, only its owner can read.
pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Lets only its owner read and write a file.
#[cfg(feature = "sqlite")]
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
    #[cfg(not(unix))]
    fs::metadata(path).map(drop)
}

/// Opens `path` with options that create it, making its folder first if that is missing.
pub(crate) fn create(options: &OpenOptions, path: &Path) -> io::Result<File> {
    if_present(options.open(path))?.map(Ok).unwrap_or_else(|| {
        create_folder(parent(path))?;
        options.open(path)
    })
}

/// Makes a folder and its missing ancestors, private, and so that they survive a power cut.
pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)?;
    missing.into_iter().try_for_each(|folder| sync_folder(parent(folder)))
}

/// Makes the names in a folder survive a power cut.
pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    // Windows cannot open a folder as a file, and journals names by itself.
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// Syncs a folder's ancestors, in case whoever made it died before syncing.
pub(super) fn sync_ancestors(path: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    match path.ancestors().skip(1).try_for_each(sync_folder).map_err(|error| (error.kind(), error))
    {
        // From there up the folders are not of our making.
        Ok(()) | Err((InvalidInput | PermissionDenied | ReadOnlyFilesystem | Unsupported, _)) => {
            Ok(())
        }
        Err((_, error)) => Err(error),
    }
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Returns whether a file lock was granted.
pub(crate) fn granted(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Reads a file that a rival may have locked for a moment. Windows refuses such a read.
pub(super) fn read_past_lock(path: &Path) -> io::Result<Vec<u8>> {
    const LOCK_VIOLATION: i32 = 33;
    const ATTEMPTS: usize = 1000;
    for _ in 1..ATTEMPTS {
        match fs::read(path) {
            Err(error) if cfg!(windows) && error.raw_os_error() == Some(LOCK_VIOLATION) => {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            read => return read,
        }
    }
    fs::read(path)
}

/// Fills `buffer` from `offset`.
pub(super) fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset);
    #[cfg(not(unix))]
    {
        let mut file = file;
        io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
        io::Read::read_exact(&mut file, buffer)
    }
}

/// Writes all of `bytes` at `offset`.
pub(super) fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::write_all_at(file, bytes, offset);
    #[cfg(not(unix))]
    {
        let mut file = file;
        io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
        io::Write::write_all(&mut file, bytes)
    }
}

/// Returns the entries of a folder whose names are UTF-8. A missing folder has none.
pub(super) fn entries(folder: &Path) -> Result<Vec<(String, fs::DirEntry)>, Error> {
    let mut named = Vec::new();
    for entry in if_present(fs::read_dir(folder)).at(folder)?.into_iter().flatten() {
        let entry = entry.at(folder)?;
        named.extend(entry.file_name().into_string().ok().map(|name| (name, entry)));
    }
    Ok(named)
}

/// Canonicalises `path`, whose last parts need not exist. Returns `None` if that cannot be known,
/// as for a link to nothing.
pub(crate) fn real_path(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let mut real = existing.canonicalize().ok()?;
    for part in path.strip_prefix(existing).ok()?.components() {
        let std::path::Component::Normal(part) = part else { return None };
        real.push(part);
    }
    Some(real)
}

/// A file under a temporary name, removed on drop unless it has been put in place.
pub(super) struct TempFile {
    path: PathBuf,
    placed: bool,
}

impl TempFile {
    pub(crate) fn create(path: PathBuf) -> Result<(Self, File), Error> {
        let file = create(private().create_new(true), &path).at(&path)?;
        Ok((Self { path, placed: false }, file))
    }

    pub(super) fn place(mut self, target: &Path) -> Result<(), Error> {
        fs::rename(&self.path, target).at(target)?;
        self.placed = true;
        Ok(())
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        if !self.placed {
            // One that stays behind is a stale temp, which a cleanup removes.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Writes `bytes` to `target` atomically and durably, by renaming `temp`.
pub(super) fn write_whole(temp: PathBuf, target: &Path, bytes: &[u8]) -> Result<(), Error> {
    let folder = parent(target);
    create_folder(folder).at(folder)?;
    let (draft, file) = TempFile::create(temp)?;
    write_at(&file, 0, bytes).and_then(|()| file.sync_data()).at(target)?;
    draft.place(target)?;
    sync_folder(folder).at(folder)
}
