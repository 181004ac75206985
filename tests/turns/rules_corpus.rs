//! Measures how many of users' rules outlast several compactions with no model.

use std::path::Path;

use serde_json::Value;
use turnkeep::pruning::Estimator;
use turnkeep::{Extractive, Memory, Message, Role, Sessions};
use turnkeep_testkit::skip;

use crate::harness::*;

const RUNS: usize = 10;
const COMPACTIONS: usize = 5;

/// Replays the session with a rule added to each of its first user messages. Returns the standing
/// rules that the next prompt shows after the last compaction.
fn rules_after(session: &[Message], planted: &[&str]) -> String {
    block_on(async {
        let sessions = Sessions::builder(Memory::new()).summarizer(Extractive).build().unwrap();
        let request = request(64_000);
        let mut turn = sessions.begin(&sender()).await.unwrap();
        let mut planted = planted.iter();
        for part in session.chunks(session.len().div_ceil(COMPACTIONS)) {
            for message in part {
                let rule = (message.role() == Role::User).then(|| planted.next()).flatten();
                let with_rule =
                    rule.map(|rule| Message::user(format!("{}\n{rule}", message.text())));
                turn.append(with_rule.unwrap_or_else(|| message.clone())).await.unwrap();
            }
            turn.compact(&request, None).await.unwrap().unwrap();
        }
        turn.append(Message::user("Go on.")).await.unwrap();
        let turnkeep::Step::Send(prompt) = turn.prepare(&request).await.unwrap() else { panic!() };
        let shown = texts(&prompt).concat();
        let rules = turn.standing_rules();
        assert!(rules.iter().all(|rule| shown.contains(rule)));
        rules.join(" ")
    })
}

#[test]
fn four_in_five_constraints_and_preferences_outlast_five_extractive_compactions() {
    let Some(folder) = skip::unless_set("TURNKEEP_CORPUS") else { return };
    let read = |name| std::fs::read_to_string(Path::new(&folder).join(name)).unwrap();
    let session: Vec<Message> = read("before-compaction.jsonl")
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get("message").cloned())
        .map(|message| serde_json::from_str(&message.to_string()).unwrap())
        .collect();
    let rules: Value = serde_json::from_str(&read("rules.json")).unwrap();
    let [constraints, preferences] = ["constraints", "preferences"].map(|kind| {
        rules[kind]
            .as_array()
            .unwrap()
            .iter()
            .map(|rule| rule.as_str().unwrap())
            .collect::<Vec<_>>()
    });

    let (mut kept_constraints, mut kept_preferences, mut most_tokens) = (vec![], vec![], 0);
    for (run, group) in preferences.chunks(preferences.len().div_ceil(RUNS)).enumerate() {
        let constraint = constraints[run % constraints.len()];
        let kept = rules_after(&session, &[&[constraint], group].concat());
        kept_constraints.push(kept.contains(constraint));
        kept_preferences.extend(group.iter().map(|preference| kept.contains(preference)));
        most_tokens = most_tokens.max(Estimator::default().text(&kept));
    }

    // The cues were written with only every third preference in sight.
    let held_out = kept_preferences.chunks(3).flat_map(|three| &three[1..]).copied().collect();
    let figures: [(&str, Vec<bool>); 3] = [
        ("held-out preferences", held_out),
        ("constraints", kept_constraints),
        ("preferences", kept_preferences),
    ];
    let figures = figures
        .map(|(name, kept)| (name, kept.iter().filter(|is_kept| **is_kept).count(), kept.len()));
    println!("{figures:?}, in at most {most_tokens} tokens");
    assert!(figures.iter().all(|(_, kept, all)| kept * 5 >= all * 4));
    assert!(most_tokens <= 550);
}
