//! Checks that the manual reads well in both of its homes: on a forge, and in rustdoc.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const GUIDE: &str = include_str!("../src/guide.rs");
const RUSTDOC_LINKS: &str = include_str!("../src/guide/links.md");
const README: &str = include_str!("../README.md");

fn root() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

/// Returns the file name and the text of each page.
fn pages() -> Vec<(String, String)> {
    let read = |entry: fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())
    };
    fs::read_dir(root().join("docs")).unwrap().map(Result::unwrap).map(read).collect()
}

/// Returns each piece of `text` that stands between `open` and the next `close`.
fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).filter_map(move |rest| Some(rest.split_once(close)?.0))
}

fn definition<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(&format!("[{label}]: ")))
}

/// Returns whether a link from the file `from` leads to a file, and to a heading if it names one.
fn resolves(from: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() { from.to_owned() } else { from.with_file_name(file) };
    let Ok(text) = fs::read_to_string(path) else { return false };
    let slug = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    anchor.is_empty() || text.lines().any(|line| line.starts_with('#') && slug(line) == anchor)
}

#[test]
fn every_page_is_in_the_readme_and_in_rustdoc() {
    for (name, _) in pages() {
        assert!(README.contains(&format!("(docs/{name})")), "the README lacks {name}");
        assert!(GUIDE.contains(&format!("docs/{name}\"")), "src/guide.rs lacks {name}");
    }
}

#[test]
fn every_link_between_pages_works_on_a_forge_and_in_rustdoc() {
    let mut labels = BTreeSet::new();
    for (name, text) in pages() {
        let path = root().join("docs").join(&name);
        for link in between(&text, "](", ")").filter(|link| !link.starts_with("https://")) {
            assert!(link.starts_with('#'), "{name}: {link} needs a label, or is dead in rustdoc");
            assert!(resolves(&path, link), "{name}: {link} leads nowhere");
        }
        for label in between(&text, "][", "]") {
            let link = definition(&text, label);
            assert!(link.is_some_and(|link| resolves(&path, link)), "{name}: [{label}] is dead");
            let (page, anchor) = label.split_at(label.find('#').unwrap_or(label.len()));
            let module = format!("crate::guide::{}{anchor}", page.replace('-', "_"));
            assert_eq!(definition(RUSTDOC_LINKS, label), Some(&*module), "src/guide/links.md");
            labels.insert(label.to_owned());
        }
    }
    assert_eq!(RUSTDOC_LINKS.lines().count(), labels.len(), "links.md has an unused label");
    for link in between(README, "](", ")").filter(|link| !link.starts_with("https://")) {
        assert!(resolves(&root().join("README.md"), link), "README.md: {link} leads nowhere");
    }
}

#[test]
fn no_snippet_has_a_line_that_only_rustdoc_would_hide() {
    for (name, text) in pages().into_iter().chain([("README.md".into(), README.into())]) {
        let mut lines = between(&text, "```rust", "```").flat_map(str::lines).map(str::trim);
        assert_eq!(lines.find(|line| *line == "#" || line.starts_with("# ")), None, "{name}");
    }
}
