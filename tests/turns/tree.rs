use std::fs;

use serde_json::json;
use turnkeep::{Draft, EntryId, Error, Inbound, Message, Reader, SessionKey, Subagent, Turn};

use crate::folder::*;
use crate::harness::*;

fn reader(host: &Host, key: &SessionKey) -> Reader {
    block_on(host.sessions.reader(key)).unwrap().unwrap()
}

/// Two exchanges. Gives the id of the first reply.
fn peas_then_beans(turn: &mut Turn) -> EntryId {
    let messages = [
        Message::user("Which crop?"),
        Message::assistant("Peas"),
        Message::user("Or?"),
        Message::assistant("Beans"),
    ];
    messages.map(|message| block_on(turn.append(message)).unwrap())[1].clone()
}

#[test]
fn a_move_of_the_leaf_outlives_a_restart_and_loses_nothing() {
    let mut host = Host::new("{}");
    let mut turn = host.begin();
    let peas = peas_then_beans(&mut turn);
    let beans = turn.branch().leaf().cloned();
    block_on(turn.append_entry(Draft::leaf(Some(peas.clone())))).unwrap();
    block_on(turn.finish()).unwrap();
    host.restart();

    assert_eq!(texts(&host.say("When?").0), ["Which crop?", "Peas", "When?"]);
    let outline = block_on(reader(&host, &sender_key()).outline()).unwrap();
    assert_eq!(outline.branches()[1].forks_from(), Some(&peas));
    let left =
        block_on(reader(&host, &sender_key()).entry(beans.as_ref().unwrap())).unwrap().unwrap();
    let asked = block_on(reader(&host, &sender_key()).entry(&left.parent_id().unwrap())).unwrap();
    assert_eq!(asked.unwrap().parent_id(), Some(peas));

    block_on(host.begin().append_entry(Draft::leaf(beans))).unwrap();
    assert_eq!(host.history(&sender_key()), ["Which crop?", "Peas", "Or?", "Beans"]);
}

#[test]
fn the_leaf_can_go_back_to_before_a_compaction() {
    let mut host = Host::new("{}").window(4096);
    let mut turn = host.begin();
    let peas = peas_then_beans(&mut turn);
    block_on(turn.finish()).unwrap();
    (0..20).for_each(|number| drop(host.say(&prose(number, 300))));
    host.restart();

    let mut turn = host.begin();
    assert!(turn.branch().compaction().is_some());
    block_on(turn.append_entry(Draft::leaf(Some(peas)))).unwrap();
    block_on(turn.append(Message::user("When?"))).unwrap();
    assert_eq!(texts(&host.prepare(&mut turn)), ["Which crop?", "Peas", "When?"]);
}

#[test]
fn a_branch_summary_stands_for_the_branch_that_was_left() {
    let host = Host::new("{}");
    let mut turn = host.begin();
    let peas = peas_then_beans(&mut turn);
    block_on(turn.append_entry(Draft::branch_summary(Some(peas), "We ruled out a pulse"))).unwrap();

    let shown = texts(&host.prepare(&mut turn));
    assert_eq!((shown.len(), &shown[..2]), (3, &["Which crop?", "Peas"].map(String::from)[..]));
    assert!(shown[2].contains("<summary>") && shown[2].contains("We ruled out a pulse"));
}

#[test]
fn labels_names_settings_and_side_entries_are_stored_and_never_shown_to_the_model() {
    let host = Host::new("{}");
    let mut turn = host.begin();
    let peas = peas_then_beans(&mut turn);
    let beans = turn.branch().leaf().unwrap().clone();
    for draft in [
        Draft::label(peas.clone(), Some("chosen")),
        Draft::label(beans.clone(), Some("rejected")),
        Draft::label(beans, None),
        Draft::session_info(" Garden "),
        Draft::thinking_level_change("high"),
        Draft::model_change("acme", "sage"),
        Draft::custom("garden.state", json!({"beds": 2})),
        Draft::message(Message::user("Aside")).on_side(),
    ] {
        block_on(turn.append_entry(draft)).unwrap();
    }
    block_on(turn.finish()).unwrap();

    let reader = reader(&host, &sender_key());
    let (outline, context) =
        (block_on(reader.outline()).unwrap(), block_on(reader.context()).unwrap());
    assert_eq!(outline.labels(), &[(peas, "chosen".to_owned())].into());
    assert_eq!((outline.name(), context.thinking_level()), (Some("Garden"), Some("high")));
    assert_eq!((context.model().unwrap().model_id(), context.items().len()), ("sage", 4));
}

#[test]
fn an_entry_that_names_an_unknown_one_is_refused_and_nothing_is_written() {
    let host = Host::new("{}");
    let path = host.say("Hello").1.transcript().to_owned();
    let (before, mut turn, ghost) = (fs::read(&path).unwrap(), host.begin(), EntryId::new("ghost"));
    for draft in [
        Draft::leaf(Some(ghost.clone())),
        Draft::label(ghost.clone(), Some("x")),
        Draft::branch_summary(Some(ghost), "x"),
    ] {
        assert!(matches!(block_on(turn.append_entry(draft)), Err(Error::Transcript { .. })));
    }
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[test]
fn a_thread_forks_once_into_a_file_of_its_own() {
    let (host, group) = (Host::new("{}"), Inbound::group("slack", "garden"));
    let thread = group.clone().with_thread("7").with_authorized(true);
    let (_, parent) = host.say_as(&group, "We grow peas");
    let (_, child) = host.say_as(&thread, "Which kind?");
    host.say_as(&group, "And beans");

    let context = block_on(reader(&host, child.key()).context()).unwrap();
    assert_eq!(context.header().unwrap().parent_session(), Some(parent.transcript()));
    assert_eq!(host.history(child.key()), ["We grow peas", "Noted.", "Which kind?", "Noted."]);
    assert_eq!(host.history(parent.key()), ["We grow peas", "Noted.", "And beans", "Noted."]);
    assert_eq!(texts(&host.say_as(&thread, "/new Afresh").0), ["Afresh"]);
}

#[test]
fn a_host_can_name_the_session_to_start_from() {
    let host = Host::new("{}");
    host.say("We grow peas");
    let chat = Inbound::group("slack", "garden").with_parent(sender_key());
    assert_eq!(texts(&host.say_as(&chat, "Which?").0), ["We grow peas", "Noted.", "Which?"]);
}

#[test]
fn the_children_of_a_large_parent_have_its_history_and_compact_it_for_a_smaller_model() {
    let host = Host::new("{}").window(1_000_000);
    (0..30).for_each(|number| drop(host.say(&prose(number, 5_000))));
    let mut thread = block_on(host.sessions.begin(&sender().with_thread("1"))).unwrap();
    let mut subagent = block_on(host.begin().spawn(Subagent::forked())).unwrap();
    for child in [&mut thread, &mut subagent] {
        block_on(child.append(Message::user("Go on"))).unwrap();
    }

    let whole = host.prepare(&mut thread);
    assert_eq!(whole.messages().len(), 61);
    assert!(whole.report().size().context().total() > 100_000);
    let compacted = host.window(32_000);
    let prompt = compacted.prepare(&mut subagent);
    assert!(prompt.report().size().context().total() < 32_000);
    assert!(texts(&prompt).concat().contains("topic0 "));
}

#[test]
fn the_thread_of_a_parent_that_cannot_be_read_starts_empty_and_says_so() {
    let host = Host::new("{}");
    plant(&host, "Dear diary\n");
    let (prompt, report) = host.say_as(&sender().with_thread("7"), "Hello");
    assert_eq!(texts(&prompt), ["Hello"]);
    assert!(matches!(report.setbacks(), [Error::Transcript { .. }]));
}
