//! Resuming from the end finds the same branch as the forward index, in any tree.
//!
//! Each four bytes choose one line, so that the fuzzer spends its time on shapes, not on JSON.
#![no_main]

use serde_json::json;
use turnkeep_transcript::{Branch, EntryId, Index};

/// Large enough that a few padded lines outrun the scan's first read.
const PADDING_BYTES: usize = 40_000;

fn line(position: usize, [kind, parent, reference, flags]: [u8; 4]) -> String {
    let back = |distance: u8| position.checked_sub(distance.into()).map(|id| format!("e{id}"));
    let mut entry = match kind % 8 {
        0 => {
            json!({"type": "compaction", "summary": "s", "firstKeptEntryId": back(reference % 16)})
        }
        1 => json!({"type": "leaf", "targetId": back(reference % 16)}),
        2 => json!({"type": "unknown"}),
        3 => json!({"type": "custom", "customType": "c"}),
        4 => return r#"{"type":"mess"#.to_owned(),
        _ => json!({"type": "message", "message": {"role": "user", "content": "m"}}),
    };
    entry["id"] = json!(format!("e{position}"));
    if flags & 1 == 0 {
        entry["parentId"] = json!(back(parent % 8 + 1));
    }
    if flags & 6 == 6 {
        entry["appendMode"] = json!("side");
    }
    if flags & 24 == 24 {
        entry["appendParentId"] = json!(back(reference / 16));
    }
    let padding = if flags >= 224 { PADDING_BYTES } else { 0 };
    format!("{entry}{}", " ".repeat(padding))
}

libfuzzer_sys::fuzz_target!(|choices: Vec<[u8; 4]>| {
    let mut log = "{\"type\":\"session\",\"version\":3,\"id\":\"s\"}\n".to_owned();
    for (position, choice) in choices.into_iter().take(48).enumerate() {
        log += &(line(position, choice) + "\n");
    }
    let resumed = Branch::resume().run(log.as_bytes()).unwrap();
    let live: Vec<EntryId> = resumed.entries().iter().map(|entry| entry.id().clone()).collect();
    let whole: Vec<EntryId> = Index::build().run(log.as_bytes()).unwrap().active_branch().collect();

    assert!(whole.ends_with(&live), "{live:?} does not end {whole:?}");
    assert!(resumed.compaction().is_some() || live == whole, "{live:?} is not all of {whole:?}");
});
