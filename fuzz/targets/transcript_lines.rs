//! Any bytes are read or refused without a panic, and whatever is read can be appended to.
#![no_main]

use std::time::UNIX_EPOCH;

use turnkeep_transcript::{
    Branch, Draft, Header, Message, TailLimits, fork, migrate, outline, repair, successor, tail,
};

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let header = Header::new("fuzz", ".", UNIX_EPOCH);
    let _ = outline().run(log);
    let _ = tail(TailLimits::new(3)).run(log);
    let _ = fork(header.clone()).run_with(log, drop);
    let _ = successor(header.clone()).run_with(log, drop);
    let _ = repair().run_with(log, drop);

    let Ok(mut branch) = Branch::resume().run(log) else { return };
    let before = branch.items().to_vec();
    for item in &before {
        let json = serde_json::to_string(item.message()).unwrap();
        assert!(!json.contains('\n'));
        let _ = (item.message().text(), item.message().usage(), item.message().timestamp());
    }

    let mut log = log.to_vec();
    if branch.needs_migration() {
        let mut migrated = Vec::new();
        migrate().run_with(&log, |batch| migrated.extend(batch)).unwrap();
        log = migrated;
        branch = Branch::resume().run(&log).unwrap();
        assert_eq!(branch.items(), before, "migration changed the context");
    }

    let batch = branch.stage([Draft::message(Message::user("next"))], UNIX_EPOCH, &header).unwrap();
    log.extend(batch.bytes());
    let after = Branch::resume().run(&log).unwrap();
    let (appended, earlier) = after.items().split_last().unwrap();
    assert_eq!(appended.message().text(), "next");
    assert_eq!(earlier, before, "an append changed what came before it");
});
