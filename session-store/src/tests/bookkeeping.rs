use std::time::UNIX_EPOCH;

use super::*;

fn key() -> SessionKey {
    SessionKey::new("agent:main:main")
}

fn checkpoint(name: &str) -> Checkpoint {
    let side = |entry| CheckpointSide::new(&id("s1"), Some("s1.jsonl"), Some(entry));
    Checkpoint::new(name, &key(), CheckpointReason::Threshold, UNIX_EPOCH, side("e1"), side("e2"))
        .with_tokens(9000, 800)
}

#[test]
fn the_size_is_the_last_calls_and_zeros_mean_unknown() {
    let mut row = Row::default();
    let usage = |call| TurnUsage {
        model: Some(("acme", "sage-2")),
        window: Some(8000),
        last_call: Some(call),
        ..TurnUsage::default()
    };
    row.record_turn(&usage([100, 20, 3000, 4]), UNIX_EPOCH);
    assert_eq!((row.fresh_total_tokens(), row.cache_read()), (Some(3124), Some(3000)));
    assert_eq!((row.model(), row.window()), (Some("sage-2"), Some(8000)));
    row.record_turn(&usage([0; 4]), UNIX_EPOCH);
    assert_eq!((row.fresh_total_tokens(), row.total_tokens()), (None, Some(3124)));
}

#[test]
fn the_flush_is_settled_once_in_every_cycle() {
    let is_settled = |row: &Row| {
        row.memory_flush_compaction_count() == Some(row.compaction_count().unwrap_or(0))
    };
    let mut row = Row::default();
    for reason in
        [CheckpointReason::Threshold, CheckpointReason::Manual, CheckpointReason::Overflow]
    {
        for _ in 0..3 {
            assert!(!is_settled(&row));
            row.record_flush(FlushOutcome::Failed, UNIX_EPOCH);
        }
        assert!(is_settled(&row));
        row.record_compaction(reason, Some(10), UNIX_EPOCH);
    }
    assert_eq!(row.compaction_count(), Some(2));

    let mut declined = Row::default();
    declined.record_flush(FlushOutcome::Declined, UNIX_EPOCH);
    assert!(is_settled(&declined) && declined.memory_flush_at().is_none());
}

#[test]
fn only_the_newest_checkpoints_are_kept() {
    let mut row = Row::default();
    for number in 0..30 {
        row.add_checkpoint(&checkpoint(&number.to_string()));
    }
    let kept = row.checkpoints();
    assert_eq!((kept.len(), kept[0].id(), &kept[24]), (25, "5", &checkpoint("29")));
    assert_eq!((kept[0].source().file(), kept[0].source().entry()), (Some("s1.jsonl"), Some("e2")));
}

#[test]
fn a_branch_starts_clean_and_a_restore_keeps_the_way_back() {
    let mut source = row(r#"{"sessionId":"s1","label":"Home","totalTokens":5000,"inputTokens":7}"#);
    source.add_checkpoint(&checkpoint("c"));
    source.move_to_successor(&id("s2"), "s2.jsonl", "s1.jsonl");

    let branch = source.branched(&key(), &checkpoint("c"), &id("b"), "b.jsonl", UNIX_EPOCH);
    assert_eq!((branch.fresh_total_tokens(), branch.input_tokens()), (Some(800), None));
    assert_eq!(
        (branch.parent_session_key(), branch.family()),
        (Some("agent:main:main"), vec!["b".into()])
    );
    assert!(branch.checkpoints().is_empty() && branch.predecessors().is_empty());

    source.restore(&checkpoint("c"), &id("s3"), "s3.jsonl", "s2.jsonl", UNIX_EPOCH);
    assert_eq!((source.session_id(), source.checkpoints().len()), (Some(id("s3")), 1));
    assert_eq!(source.predecessors(), ["s1.jsonl", "s2.jsonl"]);
}

#[test]
fn an_old_checkpoint_is_copied_from_before_its_compaction() {
    let old = row(r#"{"compactionCheckpoints":[{"tokensBefore":9,"tokensAfter":1,
        "preCompaction":{"sessionFile":"copy.jsonl","leafId":"e1"},"postCompaction":{"leafId":"e2"}}]}"#);
    let checkpoint = &old.checkpoints()[0];
    assert_eq!(
        (checkpoint.source().file(), checkpoint.source().entry()),
        (Some("copy.jsonl"), Some("e1"))
    );
    assert_eq!(
        old.branched(&key(), checkpoint, &id("b"), "b.jsonl", UNIX_EPOCH).total_tokens(),
        Some(9)
    );
}

#[test]
fn a_subagent_is_one_level_below_its_parent() {
    let child = SessionKey::subagent(&AgentId::default(), "1");
    let parent = row(r#"{"spawnDepth":1}"#);
    let row = OpenInput::new(&child, None, id("c"), UNIX_EPOCH)
        .open_subagent(&key(), Some(&parent))
        .into_row();
    assert_eq!((child.kind(&row), row.get("spawnDepth")), (SessionKind::SpawnChild, Some(2)));
}

#[test]
fn ids_read_from_json_are_checked_like_any_other() {
    let stored = r#"["../Ops", "Agent:Ops:Main", "s-1"]"#;
    let (agent, key, session): (crate::AgentId, crate::SessionKey, crate::SessionId) =
        serde_json::from_str(stored).unwrap();
    assert_eq!([agent.as_str(), key.as_str(), session.as_str()], ["ops", "agent:ops:main", "s-1"]);
    assert!(serde_json::from_str::<crate::SessionId>(r#""../s-1""#).is_err());
}
