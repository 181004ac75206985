//! Replays a trace of file operations, and says what a power cut could leave of them.
//!
//! A file's bytes are safe once the file is synced, and a name once its folder is. Of the changes
//! to names that are not safe, any may have reached the disk, each whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// With more changes than this in doubt, only those sets are tried that keep or lose just one.
const MAX_EXHAUSTIVE_CHANGES: usize = 4;

/// What is in a folder, at any depth. `None` is a folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Image(BTreeMap<PathBuf, Option<Vec<u8>>>);

impl Image {
    pub(crate) fn of(root: &Path) -> Self {
        let (mut image, mut folders) = (Self::default(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                folders.extend(path.is_dir().then(|| path.clone()));
                image.0.insert(path.clone(), fs::read(path).ok());
            }
        }
        image
    }

    pub(crate) fn restore(&self, root: &Path) {
        fs::remove_dir_all(root).unwrap();
        fs::create_dir(root).unwrap();
        for (path, content) in &self.0 {
            content
                .as_ref()
                .map_or_else(|| fs::create_dir(path), |bytes| fs::write(path, bytes))
                .unwrap();
        }
    }

    /// The first file that has `text` in its name or in its bytes.
    pub(crate) fn file_with(&self, text: &str) -> Option<&Path> {
        let has_text = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        let mut files = self.0.iter().filter_map(|(path, content)| Some((path, content.as_ref()?)));
        let found = files.find(|(path, bytes)| {
            has_text(path.file_name().unwrap().as_encoded_bytes()) || has_text(bytes)
        });
        found.map(|(path, _)| path.as_path())
    }

    pub(crate) fn listing(&self) -> String {
        let line = |(path, content): (&PathBuf, &Option<Vec<u8>>)| {
            Some(format!("  {} ({} bytes)\n", path.file_name()?.display(), content.as_ref()?.len()))
        };
        self.0.iter().filter_map(line).collect()
    }

    /// Locks mean nothing after a restart and temporary files are never read, so to a check two
    /// images that differ only in those are the same.
    pub(crate) fn without_leftovers(mut self) -> Self {
        self.0.retain(|path, _| !is_lock(path) && path.extension().is_none_or(|end| end != "tmp"));
        self
    }
}

fn is_lock(path: &Path) -> bool {
    path.to_str().unwrap().contains(".lock")
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Folder,
    File(usize),
}

type Names = BTreeMap<PathBuf, Target>;

/// A name that goes, a name that comes, or both in one step.
struct NameChange {
    gone: Option<PathBuf>,
    given: Option<(PathBuf, Target)>,
}

impl NameChange {
    fn path(&self) -> &Path {
        self.given.as_ref().map(|(path, _)| path).or(self.gone.as_ref()).unwrap()
    }

    fn apply(&self, names: &mut Names) {
        self.gone.iter().for_each(|path| _ = names.remove(path));
        names.extend(self.given.clone());
    }
}

#[derive(Default)]
struct Content {
    bytes: Vec<u8>,
    /// turnkeep only appends, so what is safe is a prefix.
    synced_len: usize,
    /// After a failed sync Linux counts these bytes as written, and never tries them again.
    forgotten: Vec<Range<usize>>,
}

/// What becomes of the bytes that were not synced.
#[derive(Clone, Copy)]
enum Fate {
    Kept,
    Lost,
    /// This many whole lines are kept, and half of the next.
    Torn(usize),
    /// The file has its new length, and zeros in place of the first half.
    Holed,
}

impl Content {
    fn unsynced_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes[self.synced_len..].split_inclusive(|&byte| byte == b'\n')
    }

    fn after(&self, fate: Fate) -> Vec<u8> {
        let (mut bytes, safe) = (self.bytes.clone(), self.synced_len);
        for range in &self.forgotten {
            bytes.iter_mut().take(range.end).skip(range.start).for_each(|byte| *byte = 0);
        }
        match fate {
            Fate::Kept => {}
            Fate::Lost => bytes.truncate(safe),
            Fate::Torn(whole) => {
                let mut lengths = self.unsynced_lines().map(<[u8]>::len);
                let kept: usize = lengths.by_ref().take(whole).sum();
                bytes.truncate(safe + kept + lengths.next().unwrap_or(0) / 2);
            }
            Fate::Holed => bytes[safe..safe.midpoint(self.bytes.len())].fill(0),
        }
        bytes
    }

    fn resize(&mut self, len: usize) {
        self.bytes.resize(len, 0);
        self.synced_len = self.synced_len.min(len);
    }
}

pub(crate) struct Disk {
    root: PathBuf,
    contents: Vec<Content>,
    names: Names,
    safe_names: Names,
    unsynced: Vec<NameChange>,
}

impl Disk {
    /// A disk on which all of `image` is safe.
    pub(crate) fn new(root: &Path, image: &Image) -> Self {
        let (mut contents, mut names) = (Vec::new(), Names::new());
        for (path, content) in image.0.clone() {
            names.insert(
                path,
                content.as_ref().map_or(Target::Folder, |_| Target::File(contents.len())),
            );
            contents.extend(content.map(|bytes| Content {
                synced_len: bytes.len(),
                bytes,
                forgotten: Vec::new(),
            }));
        }
        Self {
            root: root.to_owned(),
            contents,
            safe_names: names.clone(),
            names,
            unsynced: Vec::new(),
        }
    }

    /// Takes in a line of a trace, if it is a file operation.
    pub(crate) fn read(&mut self, line: &str) {
        let [change, path, detail] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else { return };
        let path = PathBuf::from(path);
        match (change, self.names.get(&path).copied()) {
            ("mkdir", _) => self.change_names(None, Some((path, Target::Folder))),
            ("create", None) => {
                self.change_names(None, Some((path, Target::File(self.contents.len()))));
                self.contents.push(Content::default());
            }
            ("unlink", _) => self.change_names(Some(path), None),
            ("rename", Some(target)) => {
                self.change_names(Some(path), Some((detail.into(), target)))
            }
            (_, Some(Target::File(file))) => {
                change_content(&mut self.contents[file], change, detail)
            }
            ("sync", _) => {
                let now_safe =
                    self.unsynced.extract_if(.., |change| change.path().parent() == Some(&path));
                now_safe.for_each(|change| change.apply(&mut self.safe_names));
            }
            _ => {}
        }
    }

    fn change_names(&mut self, gone: Option<PathBuf>, given: Option<(PathBuf, Target)>) {
        let change = NameChange { gone, given };
        change.apply(&mut self.names);
        if !is_lock(change.path()) {
            self.unsynced.push(change);
        }
    }

    /// What a process sees while the power is on.
    pub(crate) fn as_cached(&self) -> Image {
        self.image(&self.names, |content| content.bytes.clone())
    }

    pub(crate) fn after_power_cut(&self) -> Vec<Image> {
        let files = self.names.iter().filter(|(path, _)| !is_lock(path));
        let lines = files.map(|(_, target)| match *target {
            Target::File(file) => self.contents[file].unsynced_lines().take(12).count(),
            Target::Folder => 0,
        });
        let torn = (0..lines.max().unwrap_or(0)).map(Fate::Torn);
        let fates: Vec<_> = [Fate::Kept, Fate::Lost, Fate::Holed].into_iter().chain(torn).collect();
        let mut images = Vec::new();
        for kept in subsets(self.unsynced.len()) {
            let mut names = self.safe_names.clone();
            kept.into_iter().for_each(|index| self.unsynced[index].apply(&mut names));
            let image =
                |&fate| self.image(&names, |content| content.after(fate)).without_leftovers();
            images.extend(fates.iter().map(image));
        }
        images
    }

    fn image(&self, names: &Names, bytes_of: impl Fn(&Content) -> Vec<u8>) -> Image {
        let mut image = Image::default();
        for (path, target) in names {
            if path
                .parent()
                .is_some_and(|folder| folder == self.root || image.0.contains_key(folder))
            {
                let content = match *target {
                    Target::File(file) => Some(bytes_of(&self.contents[file])),
                    Target::Folder => None,
                };
                image.0.insert(path.clone(), content);
            }
        }
        image
    }
}

fn change_content(content: &mut Content, change: &str, detail: &str) {
    match change {
        "create" if detail == "empty" => content.resize(0),
        "truncate" => content.resize(detail.parse().unwrap()),
        "sync" => content.synced_len = content.bytes.len(),
        "failed-sync" => content.forgotten.push(content.synced_len..content.bytes.len()),
        "write" => {
            let (offset, hex) = detail.split_once(' ').unwrap();
            assert_eq!(offset.parse(), Ok(content.bytes.len()), "a write that is no append");
            let byte = |start| u8::from_str_radix(&hex[start..start + 2], 16).unwrap();
            content.bytes.extend((0..hex.len()).step_by(2).map(byte));
        }
        _ => {}
    }
}

fn subsets(count: usize) -> BTreeSet<Vec<usize>> {
    let those =
        |is_kept: &dyn Fn(usize) -> bool| (0..count).filter(|&index| is_kept(index)).collect();
    if count <= MAX_EXHAUSTIVE_CHANGES {
        return (0..1_usize << count).map(|bits| those(&|index| bits >> index & 1 == 1)).collect();
    }
    let around = |odd| [those(&|index| index == odd), those(&|index| index != odd)];
    (0..=count).flat_map(around).collect()
}
