//! The cut log's stored form. A rule that is not understood is passed over in silence, so a renamed
//! variant or field would undo the cuts that users have stored. These spellings never change.

use serde_json::Value;

use super::*;

fn stored_rules() -> Vec<(Value, CutReason)> {
    let truncate = |reason| json!({"truncate": {"reason": reason, "maxChars": 900, "model": "m", "window": 8000}});
    let trim = json!({"maxChars": 4000, "headChars": 1500, "tailChars": 1400});
    vec![
        (json!("exclude"), CutReason::Excluded),
        (json!({"setAside": {"window": 8000}}), CutReason::SetAside),
        (json!({"shedImages": "refusedImage"}), CutReason::RefusedImage),
        (json!({"shedImages": "byteLimit"}), CutReason::ByteLimit),
        (json!("dropReasoning"), CutReason::RefusedHistory),
        (json!({"forStandIn": {"model": "m", "rule": "dropReasoning"}}), CutReason::RefusedHistory),
        (json!({"prune": {"trim": trim}}), CutReason::Trimmed),
        (json!({"prune": {"clear": {"placeholder": "[gone]"}}}), CutReason::Cleared),
        (json!("removeOldMedia"), CutReason::OldMedia),
        (truncate("toolLoopCap"), CutReason::ToolLoopCap),
        (truncate("resultTotal"), CutReason::ResultTotal),
        (truncate("overflow"), CutReason::Overflow),
        (truncate("resultCap"), CutReason::ResultCap),
    ]
}

#[test]
fn every_stored_rule_is_understood_and_written_back_as_it_was() {
    for (rule, reason) in stored_rules() {
        let data = json!({"cuts": [{"rule": rule, "entries": ["3f9a01c2"]}]});
        let mut cut_log = CutLog::default();
        cut_log.read("turnkeep.cuts", &data);

        let rules = cut_log.rules_for(&EntryId::new("3f9a01c2"));
        assert_eq!(rules.iter().map(cut_log::Rule::reason).collect::<Vec<_>>(), [reason], "{rule}");
        assert_eq!(cut_log.carry(|id| Some(id.clone())).unwrap().data, data);
    }
}

#[test]
fn a_stored_cut_restarts_the_cache_clock() {
    let clock = json!({"timestamp": 5000, "provider": "anthropic", "modelId": "claude-sonnet-4-5"});
    let mut cut_log = CutLog::default();
    cut_log.read("turnkeep.cuts", &json!({"cuts": [], "clock": clock}));
    assert_eq!(cut_log.refreshed_at(&claude(8000)), Some(UNIX_EPOCH + Duration::from_secs(5)));
}

#[test]
fn a_message_without_an_entry_is_filed_under_the_xxh3_of_its_json() {
    let made_by_an_engine = Item::from(Message::user("Hello"));
    assert_eq!(cut_log::cut_log_key(&made_by_an_engine).as_str(), "#6144e0e03ceca5ca");
}
