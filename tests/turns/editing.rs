//! Edit, regenerate and undo, and the reads that show the branches they leave.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use serde_json::json;
use turnkeep::context::{PrefixChange, Replacements};
use turnkeep::{Block, EntryId, Error, Memory, Message, Subagent, storage};
use turnkeep_testkit::backend::{Call, Intercepted};

use crate::harness::*;

fn exchange(host: &Host, question: &str, answer: &str) -> [EntryId; 2] {
    host.store([Message::user(question), Message::assistant(answer)])
}

fn replace(host: &Host, old: &EntryId, new: Message) -> EntryId {
    let mut turn = host.begin();
    block_on(turn.rewind(old)).unwrap();
    let id = block_on(turn.append(new)).unwrap();
    block_on(turn.finish()).unwrap();
    id
}

fn alternatives(host: &Host, id: &EntryId) -> Vec<EntryId> {
    block_on(host.reader().alternatives(id)).unwrap()
}

#[test]
fn an_edit_replaces_the_rest_of_the_conversation_and_survives_a_restart() {
    let mut host = Host::new("{}");
    host.say("Hello");
    let [typo, _] = exchange(&host, "Swedn?", "What?");
    host.say("Never mind");
    let edited = replace(&host, &typo, Message::user("Sweden?"));
    host.restart();

    let prompt = host.prepare(&mut host.begin());
    assert_eq!(texts(&prompt), ["Hello", "Noted.", "Sweden?"]);
    assert_eq!(prompt.report().prefix_change(), Some(PrefixChange::History));
    assert_eq!(alternatives(&host, &typo), [typo, edited]);
}

#[test]
fn the_first_message_can_be_edited_or_undone() {
    let host = Host::new("{}");
    let [first, _] = exchange(&host, "One", "1");
    let second = replace(&host, &first, Message::user("Two"));
    assert_eq!(alternatives(&host, &second), [first, second.clone()]);

    block_on(host.begin().rewind(&second)).unwrap();
    assert_eq!(host.history(&sender_key()), [""; 0]);
    assert_eq!(texts(&host.say("Three").0), ["Three"]);
}

#[test]
fn regenerated_replies_are_alternatives_whatever_records_lie_between() {
    let host = Host::new("{agents: {defaults: {contextPruning: {mode: 'cache-ttl'}}}}");
    let [question, first] = exchange(&host, "Capital?", "Bergen.");
    let mut turn = host.begin();
    block_on(turn.rewind(&first)).unwrap();
    block_on(turn.pin("Check the atlas.", &host.request)).unwrap();
    let second = block_on(turn.append(Message::assistant("Oslo."))).unwrap();
    block_on(turn.finish()).unwrap();
    let third = replace(&host, &second, Message::assistant("Oslo, I think."));

    assert_eq!(alternatives(&host, &second), [first, second, third]);
    assert_eq!(alternatives(&host, &question), [question]);
}

#[test]
fn another_branch_is_paged_without_a_switch_and_then_switched_to_at_its_end() {
    let host = Host::new("{}");
    host.say("Hello");
    let [old, _] = exchange(&host, "Old", "1");
    exchange(&host, "More", "2");
    replace(&host, &old, Message::user("New"));

    let reader = host.reader();
    let mut page = block_on(reader.branch_tail(&old, 1)).unwrap();
    let mut seen = vec![page.items()[0].message().text().into_owned()];
    while let Some(cursor) = page.older() {
        page = block_on(reader.page_before(cursor, 1)).unwrap();
        seen.insert(0, page.items()[0].message().text().into_owned());
    }
    assert_eq!(seen, ["Hello", "Noted.", "Old", "1", "More", "2"]);
    assert_eq!(host.history(&sender_key()), ["Hello", "Noted.", "New"]);

    block_on(host.begin().switch_to(&old)).unwrap();
    assert_eq!(host.history(&sender_key()), seen);
}

#[test]
fn an_edit_behind_two_compactions_has_the_history_before_it_and_can_be_switched_back() {
    for config in ["{}", SUCCESSORS] {
        let host = Host::new(config).window(8000);
        host.say("My name is Ada.");
        let [old, _] = exchange(&host, "Old", "1");
        host.bury();
        host.bury();
        let before = texts(&host.prepare(&mut host.begin()));
        let checkpoint =
            block_on(host.sessions.row(&sender_key())).unwrap().unwrap().checkpoints().remove(0);

        let new = replace(&host, &old, Message::user("New"));
        assert_eq!(texts(&host.prepare(&mut host.begin())), ["My name is Ada.", "Noted.", "New"]);
        assert_eq!(alternatives(&host, &new), [old.clone(), new]);

        block_on(host.begin().switch_to(&old)).unwrap();
        let after = texts(&host.prepare(&mut host.begin()));
        assert_eq!((&after[0], after.last()), (&before[0], before.last()));
        block_on(host.sessions.restore_checkpoint(&sender_key(), checkpoint.id())).unwrap();
    }
}

#[test]
fn a_message_that_a_successor_kept_is_edited_with_all_that_preceded_it() {
    let host = Host::new(SUCCESSORS).window(8000);
    host.say("My name is Ada.");
    (0..4).for_each(|number| drop(host.say(&prose(number, 900))));
    let [kept, _] = exchange(&host, "Kept", "1");
    let mut turn = host.begin();
    block_on(turn.compact(&host.request, None)).unwrap().unwrap();
    block_on(turn.rewind(&kept)).unwrap();
    assert_eq!(turn.branch().items()[0].message().text(), "My name is Ada.");
}

#[test]
fn an_excluded_message_stays_out_when_the_conversation_goes_back_to_before_its_exclusion() {
    let host = Host::new("{}");
    let [secret, _] = exchange(&host, "The password is walrus.", "Noted.");
    let [later, _] = exchange(&host, "Later", "1");
    block_on(host.begin().exclude(&secret)).unwrap();
    replace(&host, &later, Message::user("Edited"));
    assert!(!texts(&host.prepare(&mut host.begin())).concat().contains("walrus"));
}

#[test]
fn what_a_rewrite_has_hidden_is_no_alternative() {
    let host = Host::new("{}");
    host.say("Hello");
    let [card, _] = exchange(&host, "My card is 4111.", "Noted.");
    let mut turn = host.begin();
    block_on(turn.rewrite(Replacements::new([(card, Message::user("My card is [hidden]."))])))
        .unwrap();
    let copy = turn.branch().items()[2].entry_id().unwrap().clone();
    assert_eq!(alternatives(&host, &copy), [copy]);
}

#[test]
fn an_unknown_id_is_refused_and_nothing_moves() {
    let (host, unknown) = (Host::new("{}"), EntryId::new("unknown"));
    host.say("Hello");
    let mut turn = host.begin();
    assert!(matches!(block_on(turn.rewind(&unknown)), Err(Error::NoEntry { .. })));
    assert!(matches!(block_on(turn.switch_to(&unknown)), Err(Error::NoEntry { .. })));
    assert!(matches!(block_on(turn.reader().alternatives(&unknown)), Err(Error::NoEntry { .. })));
    assert_eq!(turn.branch().items().len(), 2);
}

#[test]
fn a_forked_subagent_sees_no_call_as_failed() {
    let host = Host::new("{}");
    let mut turn = host.begin();
    let calls = ["c1", "c2", "c3"].map(|id| Block::tool_call(id, "spawn", json!({})));
    let messages = [
        Message::user("Go"),
        Message::assistant_blocks(calls),
        Message::tool_result("c1", "spawn", "Done"),
    ];
    block_on(turn.append_all(messages)).unwrap();
    let mut child = block_on(turn.spawn(Subagent::forked())).unwrap();
    block_on(child.append(Message::user("Count the peas."))).unwrap();

    let prompt = host.prepare(&mut child);
    assert_eq!((prompt.messages().len(), prompt.report().repairs()), (6, &[][..]));
    assert!(prompt.messages().all(|message| !message.is_error()));
    assert_eq!(turn.branch().items().len(), 3);
}

#[test]
fn neither_an_edit_nor_a_switch_undoes_a_redaction_or_an_unpin() {
    let host = Host::new("{}");
    let [card, _] = exchange(&host, "My card is 4111.", "Noted.");
    block_on(host.begin().pin("Speak softly.", &host.request)).unwrap();
    let [question, first] = exchange(&host, "Which?", "One.");
    replace(&host, &first, Message::assistant("Two."));
    block_on(host.begin().unpin("Speak softly.")).unwrap();
    let hidden = Replacements::new([(card, Message::user("[hidden]"))]);
    block_on(host.begin().rewrite(hidden)).unwrap();

    replace(&host, &question, Message::user("What?"));
    assert_eq!(texts(&host.prepare(&mut host.begin())), ["[hidden]", "Noted.", "What?"]);
    block_on(host.begin().switch_to(&first)).unwrap();
    assert_eq!(texts(&host.say("Hi").0), ["[hidden]", "Noted.", "Which?", "One.", "Hi"]);
}

#[test]
fn a_switch_that_fails_at_any_write_shows_the_model_nothing_that_was_withheld() {
    let nexts = [None, Some(sender()), Some(sender().with_thread("1"))];
    for (writes, next) in (0..7).flat_map(|writes| nexts.iter().map(move |next| (writes, next))) {
        let (mut host, memory) = (Host::new("{}"), Memory::new());
        let left = Arc::new(AtomicIsize::new(isize::MAX));
        let counter = Arc::clone(&left);
        host.restart_on(Intercepted::new(memory.clone(), move |call| match call {
            Call::Append | Call::SwapRows if counter.fetch_sub(1, Ordering::Relaxed) <= 0 => {
                Err(storage::Error::io("log", std::io::ErrorKind::StorageFull.into()))
            }
            _ => Ok(()),
        }));
        let [card, _] = exchange(&host, "My card is 4111.", "Noted.");
        let [pin, _] = exchange(&host, "My PIN is 4111.", "Noted.");
        let [_, first] = exchange(&host, "Which?", "One.");
        replace(&host, &first, Message::assistant("Two."));
        let mut turn = host.begin();
        block_on(turn.exclude(&pin)).unwrap();
        block_on(turn.rewrite(Replacements::new([(card, Message::user("[hidden]"))]))).unwrap();

        left.store(writes, Ordering::Relaxed);
        assert_eq!(block_on(turn.switch_to(&first)).is_ok(), writes == 6, "{writes}");
        left.store(isize::MAX, Ordering::Relaxed);
        if let Some(next) = next {
            drop(turn);
            host.restart_on(memory);
            turn = block_on(host.sessions.begin(next)).unwrap();
        }
        let shown = texts(&host.prepare(&mut turn)).concat();
        assert!(
            !shown.contains("4111") && shown.contains("One.") == (writes > 1),
            "{writes}: {shown}"
        );
    }
}

#[test]
fn a_message_that_a_summary_has_replaced_cannot_be_rewritten() {
    let host = Host::new("{}").window(8000);
    let [card, _] = exchange(&host, "My card is 4111.", "Noted.");
    host.bury();
    let hidden = Replacements::new([(card, Message::user("[hidden]"))]);
    assert!(matches!(block_on(host.begin().rewrite(hidden)), Err(Error::NoEntry { .. })));
}

#[test]
fn a_switch_to_a_message_on_the_present_branch_ignores_its_copy_on_another() {
    let host = Host::new("{}");
    let [question, first] = exchange(&host, "Which?", "One.");
    let second = replace(&host, &first, Message::assistant("Two."));
    let unchanged = host.begin().branch().items()[0].message().clone();
    block_on(host.begin().rewrite(Replacements::new([(question.clone(), unchanged)]))).unwrap();
    let mut turn = host.begin();
    block_on(turn.switch_to(&first)).unwrap();
    block_on(turn.switch_to(&question)).unwrap();
    assert_eq!(turn.branch().items()[1].message().text(), "One.");
    block_on(turn.switch_to(&second)).unwrap();
    assert_eq!(turn.branch().items()[1].message().text(), "Two.");
}
