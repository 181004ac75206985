use std::collections::HashSet;

use serde_json::json;

use super::{Session, copied, header, metered, now, resume, texts};
use crate::{Block, Branch, CommitStatus, Draft, Error, Message};

#[test]
fn resume_reads_no_more_for_a_long_history_than_for_a_short_one() {
    let cost = |kilobytes| {
        let mut session = Session::new();
        session.append(Draft::thinking_level_change("high"));
        session.append(Draft::model_change("acme", "large"));
        session.chatter(kilobytes);
        let kept = session.say("kept");
        session.append(Draft::compaction("summary", Some(kept.clone()), 9));
        let compaction = session.branch.leaf().cloned();
        session.say("abandoned");
        session.append(Draft::leaf(compaction));
        session.say("last");

        let (branch, cost) = metered(Branch::resume_with_settings(), &session.log);
        assert_eq!(texts(branch.items()), ["summary", "kept", "last"]);
        assert_eq!(branch.thinking_level(), Some("high"));
        assert_eq!(branch.model().unwrap().model_id(), "large");
        assert!(!cost.used_index);
        (cost.reads, cost.bytes)
    };
    assert_eq!(cost(200), cost(2000));
}

#[test]
fn a_small_log_takes_one_read_and_a_large_straight_one_few_and_no_index() {
    let mut session = Session::new();
    session.chatter(100);
    assert_eq!(metered(Branch::resume(), &session.log).1.reads, 1);
    session.chatter(1000);
    assert!(metered(Branch::resume(), &session.log).1.reads <= 6);
    assert!(!metered(Branch::resume().with_page_bytes(16), &session.log).1.used_index);
}

#[test]
fn a_leaf_far_from_the_end_is_found_through_the_index() {
    let mut session = Session::new();
    let first = session.say("first");
    session.chatter(400);
    session.append(Draft::leaf(Some(first)));
    let (branch, cost) = metered(Branch::resume().with_page_bytes(16), &session.log);
    assert_eq!(texts(branch.items()), ["first"]);
    assert!(cost.used_index && cost.bytes < session.log.len() / 2, "{cost:?}");
}

#[test]
fn an_id_that_is_stored_already_is_not_appended_again() {
    let mut session = Session::new();
    let draft = Draft::message(Message::user("once")).with_id("delivery-1".into());
    assert_eq!(
        session.append_all([draft.clone(), draft.clone()]),
        ["delivery-1".into(), "delivery-1".into()]
    );
    let branch = resume(&session.log);
    assert_eq!(branch.stage([draft], now(), &header("s1")).unwrap().bytes(), b"");
    assert_eq!(texts(branch.items()), ["once"]);
}

#[test]
fn a_batch_staged_before_the_log_moved_on_stops_the_branch() {
    let mut session = Session::new();
    let draft = Draft::message(Message::user("late"));
    let late = session.branch.stage([draft.clone()], now(), &header("s1")).unwrap();
    session.say("first");
    assert_eq!(session.branch.commit(late), CommitStatus::NeedsResume);
    assert_eq!(
        session.branch.stage([draft], now(), &header("s1")).unwrap_err(),
        Error::NeedsResume
    );
}

#[test]
fn ids_never_repeat_across_checkpoints_callers_ids_and_forks() {
    let (mut session, mut seen) = (Session::new(), HashSet::new());
    for round in 0..40 {
        let ids = session.append_all(vec![Draft::message(Message::assistant("a")); 20]);
        assert!(ids.into_iter().all(|id| id.as_str().len() == 8 && seen.insert(id)));
        session.append(Draft::compaction("s", None, 1).with_id(format!("given-{round}").into()));
        if round % 10 == 9 {
            // The worst case: the copy has its source's session id, and is shorter.
            session.log = copied(crate::successor(header("s1")), &session.log).1;
        }
        session = Session::open(session.log);
    }
}

#[test]
fn a_side_entry_is_held_without_entering_the_conversation() {
    let mut session = Session::new();
    let question = session.say("question");
    let note = session.append(Draft::custom("clock", json!(7)).on_side());
    assert_eq!(
        (session.branch.leaf(), session.branch.cursor.as_ref()),
        (Some(&question), Some(&note))
    );
    session.reply("answer");
    let branch = resume(&session.log);
    assert_eq!((branch.entries().len(), branch.off_branch()[0].data()), (2, Some(7)));
}

#[test]
fn a_compaction_lets_go_of_what_it_summarised() {
    let mut session = Session::new();
    session.chatter(400);
    let before = session.branch.bytes_held();
    session.append(Draft::compaction("summary", None, 9));
    assert!(before > 400_000 && session.branch.bytes_held() < 10_000);
}

#[test]
fn the_repaired_view_mends_content_and_shares_the_rest() {
    let mut session = Session::new();
    session.say("fine");
    session.say(" ");
    session.append(Draft::message(Message::user_blocks([Block::image("image/png", "AAAA")])));
    let (plain, repaired) = (session.branch.items(), session.branch.repaired());
    assert_eq!(
        texts(&repaired),
        ["fine", "(continue)", "[image omitted: corrupted base64 payload]"]
    );
    assert_eq!(texts(plain), ["fine", " ", ""]);
    assert!(repaired[0].message().is_same(plain[0].message()));
}

#[test]
fn a_made_up_result_gives_way_to_the_real_one() {
    let mut session = Session::new();
    let call = Message::assistant_blocks([Block::tool_call("c1", "read", json!({}))]);
    session.append(Draft::message(call.with_model("openai-chatgpt-responses", "openai", "m")));
    assert_eq!(texts(&session.branch.repaired()), ["", "aborted"]);
    session.append(Draft::message(Message::tool_result("c1", "read", "peas")));
    assert_eq!(texts(&session.branch.repaired()), ["", "peas"]);
}

#[test]
fn an_index_that_is_ahead_is_followed_by_resume_and_refused_by_a_rewrite() {
    let mut session = Session::new();
    let first = session.say("first");
    session.chatter(40);
    session.append(Draft::leaf(Some(first.clone())));
    let (earlier, earlier_log) = (session.branch.clone(), session.log.clone());
    session.say("meanwhile");

    let mut scan = Branch::resume().with_page_bytes(1);
    assert!(scan.step().is_ok());
    scan.feed(earlier_log[earlier_log.len() - 32..].to_vec(), earlier.log_len());
    let branch = scan.run(&session.log).unwrap();
    assert_eq!(
        (branch.items(), branch.log_len()),
        (session.branch.items(), session.branch.log_len())
    );

    let rewrite = earlier.rewrite(vec![(first, Message::user("new"))], None, now());
    assert_eq!(rewrite.run(&session.log).unwrap_err(), Error::NeedsResume);
}
