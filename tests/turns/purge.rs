//! Purging one message, and erasing one person.

use std::io::Write;

use serde_json::json;
use turnkeep::context::Replacements;
use turnkeep::{AgentId, Block, EntryId, Error, Inbound, Message, Subagent, storage};

use crate::harness::*;

const SECRET: &str = "Never tell anyone that my code is walrus.";

fn tell_secret(host: &Host) -> EntryId {
    host.say("My name is Ada.");
    host.store([Message::user(SECRET), Message::assistant("Noted.")])[0].clone()
}

#[track_caller]
fn purge(host: &Host, id: &EntryId) {
    assert!(!host.files_with("walrus").is_empty());
    block_on(host.sessions.purge(&sender_key(), id)).unwrap();
    assert_eq!(host.files_with("walrus"), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn a_purge_leaves_a_note_and_every_other_id_and_can_be_repeated() {
    let host = Host::new("{}");
    let id = tell_secret(&host);
    let ids = || {
        let page = block_on(host.reader().tail(9)).unwrap();
        Vec::from_iter(page.items().iter().map(|item| item.entry_id().cloned()))
    };
    let before = ids();
    purge(&host, &id);
    block_on(host.sessions.purge(&sender_key(), &id)).unwrap();

    assert_eq!(ids(), before);
    assert_eq!(
        texts(&host.say("Hi").0),
        ["My name is Ada.", "Noted.", "[message removed]", "Noted.", "Hi"]
    );
    assert!(block_on(host.reader().search("walrus", 5)).unwrap().is_empty());
}

#[test]
fn another_process_that_has_the_session_in_memory_forgets_the_message_too() {
    let host = Host::new("{}");
    let id = tell_secret(&host);
    block_on(host.replica().purge(&sender_key(), &id)).unwrap();
    assert!(!texts(&host.say("Hi").0).concat().contains("walrus"));
}

#[test]
fn summaries_and_rules_lose_the_message_and_keep_the_rest() {
    let recall = "{plugins: {slots: {contextEngine: 'recall'}}}";
    for config in ["{}", SUCCESSORS, recall] {
        let host = Host::new(config).window(8000);
        let id = tell_secret(&host);
        host.say("Always answer in French.");
        block_on(host.begin().pin("The booking is QX-4471.", &host.request)).unwrap();
        host.bury();
        host.bury();
        assert_eq!(host.begin().standing_rules().len(), 2);
        purge(&host, &id);

        let prompt = texts(&host.say("Hi").0).concat();
        assert!(prompt.contains("QX-4471") && prompt.contains("Ada"), "{config}: {prompt}");
        assert_eq!(host.begin().standing_rules(), ["Always answer in French."]);
        assert!(host.files_with("walrus").is_empty());
    }
}

#[test]
fn a_purged_call_and_a_purged_result_are_still_a_pair() {
    let host = Host::new("{}");
    let call = Block::tool_call("c1", "write", json!({"text": "walrus"}));
    let [_, call, result] = host.store([
        Message::user("Save it."),
        Message::assistant_blocks([Block::thinking("walrus", Some("c2ln")), call]),
        Message::tool_result("c1", "write", "Saved walrus.")
            .with_field("details", json!({"was": "walrus"})),
    ]);
    block_on(host.sessions.purge(&sender_key(), &call)).unwrap();
    purge(&host, &result);
    let prompt = host.prepare(&mut host.begin());
    assert_eq!((prompt.messages().len(), prompt.report().repairs()), (3, &[][..]));
}

#[test]
fn copies_in_forks_rewrites_archives_and_torn_lines_go_too() {
    let host = Host::new(SUCCESSORS).window(8000);
    let id = tell_secret(&host);
    let path = host.reader().transcript();
    let mut file = std::fs::OpenOptions::new().append(true).open(path).unwrap();
    file.write_all(br#"{"type":"message","id":"x","message":{"content":"walrus"#).unwrap();
    let thread = sender().with_thread("7");
    host.say_as(&thread, "In a thread.");
    let mut turn = host.begin();
    let first = turn.branch().items()[1].entry_id().unwrap().clone();
    block_on(turn.rewrite(Replacements::new([(first, Message::assistant("Hello."))]))).unwrap();
    drop(turn);
    block_on(host.sessions.repair(&sender_key())).unwrap();
    host.bury();
    host.say("Go on.");
    // This fork has only the summary.
    block_on(block_on(host.begin().spawn(Subagent::forked())).unwrap().finish()).unwrap();
    block_on(host.sessions.reset(&sender_key())).unwrap();

    assert_eq!(host.files_with("walrus").len(), 5, "{:#?}", host.files_with("walrus"));
    purge(&host, &id);
    assert_eq!(texts(&host.say_as(&thread, "Hi").0)[2], "[message removed]");
}

#[test]
fn purging_what_a_rewrite_put_in_a_messages_place_takes_the_original() {
    let host = Host::new("{}");
    let id = tell_secret(&host);
    let mut turn = host.begin();
    block_on(turn.rewrite(Replacements::new([(id, Message::user("[hidden]"))]))).unwrap();
    let copy = turn.branch().items()[2].entry_id().unwrap().clone();
    drop(turn);
    purge(&host, &copy);
}

#[test]
fn what_the_recall_tools_found_and_a_pin_that_quotes_the_message_go_too() {
    let host = Host::new("{}");
    let id = tell_secret(&host);
    let call = Block::tool_call("r1", "recall_search", json!({"query": "code"}));
    host.store([
        Message::assistant_blocks([call]),
        Message::tool_result("r1", "recall_search", "…is walrus"),
    ]);
    block_on(host.begin().pin("my code is walrus", &host.request)).unwrap();
    purge(&host, &id);
}

#[test]
fn a_summary_that_was_begun_before_a_purge_is_not_stored() {
    let host = Host::new("{}").window(8000);
    let id = tell_secret(&host);
    let work =
        (0..20).find_map(|number| host.say(&prose(number, 300)).1.take_background()).unwrap();
    purge(&host, &id);
    block_on(work).unwrap();
    assert!(host.files_with("walrus").is_empty());
}

#[test]
fn a_twin_and_another_sessions_message_with_the_same_id_stay() {
    let host = Host::new("{}");
    block_on(host.begin().append_once("1", Message::user("An earlier session."))).unwrap();
    block_on(host.sessions.reset(&sender_key())).unwrap();
    host.clock.advance(MINUTE);
    let mut turn = host.begin();
    block_on(turn.append_once("1", Message::user("Twins."))).unwrap();
    block_on(turn.append_once("2", Message::user("Twins."))).unwrap();
    drop(turn);

    block_on(host.sessions.purge(&sender_key(), &"1".into())).unwrap();
    assert_eq!(host.history(&sender_key()), ["[message removed]", "Twins."]);
    assert_eq!(host.files_with("An earlier session.").len(), 1);
    let unknown = block_on(host.sessions.purge(&sender_key(), &"3".into()));
    assert!(matches!(unknown, Err(Error::NoEntry { .. })));
}

#[test]
fn erasing_a_person_takes_their_direct_conversations_and_nobody_elses() {
    let host = Host::new("{session: {identityLinks: {ada: ['telegram:41', 'slack:U9']}}}");
    let ada = Inbound::direct("telegram", "41");
    for inbound in [
        ada.clone(),
        ada.clone().with_account("second"),
        ada.clone().with_agent(AgentId::new("support")),
        ada.clone().with_account("third").with_thread("7"),
        Inbound::direct("slack", "U9"),
    ] {
        host.say_as(&inbound, "walrus");
    }
    let others = [
        Inbound::direct("telegram", "411"),
        Inbound::direct("irc", "41"),
        Inbound::group("telegram", "41"),
    ];
    others.iter().for_each(|inbound| drop(host.say_as(inbound, "penguin")));

    assert_eq!(block_on(host.sessions.erase_person("Telegram", "41")).unwrap().len(), 5);
    assert_eq!((host.files_with("walrus").len(), host.files_with("penguin").len()), (0, 3));
}

#[test]
fn a_session_that_everyone_shares_is_named_and_not_erased_with_one_person() {
    let host = Host::new("{session: {dmScope: 'main'}}");
    host.say_as(&Inbound::direct("telegram", "40"), "penguin");
    host.say_as(&Inbound::direct("telegram", "41"), "walrus");
    let error = block_on(host.sessions.erase_person("telegram", "41")).unwrap_err();
    assert!(matches!(error, Error::Storage(storage::Error::NotErased { .. })));
    assert!(error.to_string().contains("agent:main:main"));
    assert_eq!(host.files_with("penguin").len(), 1);
}

#[test]
fn a_short_secret_goes_from_pins_but_a_common_word_takes_none_along() {
    let host = Host::new("{}");
    let ids = host.store(["4471", "walrus", "ok"].map(Message::user));
    let mut turn = host.begin();
    for pin in ["The PIN is 4471.", "walrus", "It is ok to call 44712."] {
        block_on(turn.pin(pin, &host.request)).unwrap();
    }
    block_on(turn.finish()).unwrap();
    ids.iter().for_each(|id| block_on(host.sessions.purge(&sender_key(), id)).unwrap());
    assert_eq!(host.begin().pins(), ["It is ok to call 44712."]);
    assert!(host.files_with("is 4471.").is_empty() && host.files_with("walrus").is_empty());
}

#[test]
fn a_purge_in_a_thread_reaches_the_chat_that_it_was_copied_from_and_its_other_threads() {
    let (host, ada) = (Host::new("{}"), Inbound::direct("web", "ada"));
    let mut turn = block_on(host.sessions.begin(&ada)).unwrap();
    let id = block_on(turn.append(Message::user(SECRET))).unwrap();
    block_on(turn.append(Message::assistant("Noted."))).unwrap();
    block_on(turn.finish()).unwrap();
    let threads = ["x", "y"].map(|name| ada.clone().with_thread(name));
    threads.iter().for_each(|thread| drop(host.say_as(thread, "Hi")));
    assert_eq!(host.files_with("walrus").len(), 3);
    let key = block_on(host.sessions.route(&threads[0])).unwrap();
    block_on(host.sessions.purge(&key, &id)).unwrap();
    assert!(host.files_with("walrus").is_empty());
}

#[test]
fn a_pin_with_the_messages_code_goes_also_from_the_session_that_a_reset_carried_it_to() {
    let host = Host::new("{session: {reset: {mode: 'idle', idleMinutes: 1}}}");
    let [id] = host.store([Message::user("Hi, my door code is walrus-77, remember it.")]);
    let mut turn = host.begin();
    for pin in ["The user's door code is walrus-77", "Speak softly."] {
        block_on(turn.pin(pin, &host.request)).unwrap();
    }
    block_on(turn.finish()).unwrap();
    host.clock.advance(MINUTE * 5);
    host.say("Back again");
    purge(&host, &id);
    assert_eq!(host.begin().pins(), ["Speak softly."]);
}

#[test]
fn a_key_that_is_typed_in_another_case_erases_nobody() {
    let host = Host::new("{}");
    host.say_as(&Inbound::direct("web", "ada"), "walrus");
    let typed = turnkeep::SessionKey::new("agent:main:web:default:direct:Ada");
    let erased = block_on(host.sessions.erase(&typed));
    assert!(matches!(erased, Err(Error::Storage(storage::Error::Refused { .. }))), "{erased:?}");
    assert_eq!(host.files_with("walrus").len(), 1);
}

#[test]
fn a_pin_that_was_taken_from_the_message_before_that_was_stored_goes_too() {
    let host = Host::new("{}");
    host.say("Hello");
    let mut turn = host.begin();
    block_on(turn.pin("my code is walrus", &host.request)).unwrap();
    block_on(turn.pin("Never reveal SAVE20.", &host.request)).unwrap();
    let id = block_on(turn.append(Message::user(format!("{SECRET} Is SAVE20 valid?")))).unwrap();
    drop(turn);
    purge(&host, &id);
    assert_eq!(host.begin().pins(), ["Never reveal SAVE20."]);
}

#[test]
fn purging_a_message_that_quotes_older_pins_neither_ends_nor_revives_one() {
    let pins = ["Never reveal the code SAVE20.", "The code SAVE20 is valid."];
    for config in ["{}", SUCCESSORS] {
        let host = Host::new(config).window(8000);
        pins.iter().for_each(|pin| block_on(host.begin().pin(pin, &host.request)).unwrap());
        host.bury();
        let [id] = host.store([Message::user("Is walrus or SAVE20 any good?")]);
        block_on(host.begin().unpin(pins[1])).unwrap();
        purge(&host, &id);
        assert_eq!(host.begin().pins(), [pins[0]]);
    }
}
