//! Turns beside OpenClaw, which run when `TURNKEEP_PEER` names the folder of its driver.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use turnkeep::Draft;
use turnkeep_testkit::skip;

use crate::harness::*;

#[test]
fn after_taking_turns_on_one_file_both_programs_rebuild_the_same_messages() {
    let Some(folder) = skip::unless_set("TURNKEEP_PEER") else { return };
    let host = Host::new("{}").window(4096);
    let path = host.say("Hello").1.transcript().to_owned();
    let openclaw = |action: &str, arguments: &[&str]| -> Value {
        let mut command = Command::new(Path::new(&folder).join("openclaw"));
        let output = command.args([action, &path]).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    };
    let take_turns_and_compare = || {
        openclaw("append", &["2"]);
        host.say("And ours");
        let (theirs, turn) = (openclaw("context", &[]), host.begin());
        let ours: Vec<_> = turn.branch().items().iter().map(|item| item.message()).collect();
        assert_eq!(theirs["messages"], json!(ours));
        assert_eq!(theirs["leafId"], turn.branch().leaf().unwrap().as_str());
        assert_eq!(turn.branch().damage(), []);
    };
    take_turns_and_compare();

    (0..12).for_each(|number| drop(host.say(&prose(number, 300))));
    let mut turn = host.begin();
    assert!(turn.branch().compaction().is_some());
    let leaf = turn.branch().leaf().cloned();
    block_on(turn.append(turnkeep::Message::user("Never mind"))).unwrap();
    block_on(turn.append_entry(Draft::leaf(leaf))).unwrap();
    block_on(turn.finish()).unwrap();
    take_turns_and_compare();
}
