//! Transcripts that other programs wrote, against what OpenClaw rebuilds from them.
#![allow(clippy::disallowed_methods, reason = "the recordings are files")]

use std::path::Path;

use serde_json::{Value, json};
use turnkeep_testkit::skip;

use super::{copied, resume};
use crate::Index;

fn check_folder(folder: &Path) {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let stems: Vec<String> = paths
        .filter_map(|path| Some(path.to_str()?.strip_suffix(".expect.json")?.into()))
        .collect();
    assert!(!stems.is_empty(), "no recordings in {}", folder.display());
    for stem in stems {
        let read = |extension| std::fs::read(format!("{stem}.{extension}")).unwrap();
        let (log, expected) = (read("jsonl"), read("expect.json"));
        let branch = resume(&log);
        let messages = || branch.items().iter().map(|item| item.message());
        let actual = json!({
            "entries": Index::build().run(&log).unwrap().entry_count(),
            "messages": branch.items().len(),
            "roles": messages().map(|message| message.role_name()).collect::<Vec<_>>(),
            "timestamps": messages().map(|message| message.field::<Value>("timestamp")).collect::<Vec<_>>(),
        });
        assert_eq!(actual, serde_json::from_slice::<Value>(&expected).unwrap(), "{stem}");
        if let (true, migrated) = copied(crate::migrate(), &log) {
            assert_eq!(resume(&migrated).entries(), branch.entries(), "{stem}");
        }
    }
}

#[test]
fn the_sample_rebuilds_as_recorded() {
    check_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/samples"));
}

#[test]
fn the_corpus_rebuilds_as_recorded() {
    if let Some(folder) = skip::unless_set("TURNKEEP_CORPUS") {
        check_folder(Path::new(&folder));
    }
}
