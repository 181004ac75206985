//! Messages that a channel delivers twice, with a reset between the deliveries.

use turnkeep::session_store::ResetReason::Trigger;
use turnkeep::{Error, Message, Start};

use crate::harness::*;

/// Returns how the turn started, and whether the message was new.
fn deliver(host: &Host, id: &str, text: &str) -> (Start, bool) {
    let inbound = sender().with_message_id(id).with_text(text);
    let mut turn = block_on(host.sessions.begin(&inbound)).unwrap();
    let text = turn.text_after_trigger().unwrap_or(text).to_owned();
    let is_new = block_on(turn.append_once(id, Message::user(text))).unwrap();
    (block_on(turn.finish()).unwrap().started(), is_new)
}

#[test]
fn a_batch_with_resets_in_it_changes_nothing_when_it_is_delivered_again() {
    let mut host = Host::new("{}");
    let batch = [("1", "/new Peas"), ("2", "Hi"), ("3", "/new"), ("4", "/new Beans"), ("5", "Hi")];
    assert!(batch.iter().all(|(id, text)| deliver(&host, id, text).1));
    host.restart();
    for (id, text) in batch {
        assert_eq!(deliver(&host, id, text), (Start::Continued, false), "{text}");
    }
    assert_eq!(host.history(&sender_key()), ["Beans", "Hi"]);
    assert_eq!(deliver(&host, "6", "/new Beans"), (Start::RolledOver(Trigger), true));
}

#[test]
fn a_message_is_known_after_a_timed_reset_but_its_id_may_be_used_for_another() {
    let host = Host::new("{session: {reset: {mode: 'daily'}}}");
    deliver(&host, "1", "Peas");
    host.clock.advance(DAY);
    assert!(!deliver(&host, "1", "Peas").1);
    assert!(deliver(&host, "1", "Beans").1);
    assert_eq!(host.history(&sender_key()), ["Beans"]);
}

#[test]
fn a_message_whose_model_call_failed_can_be_answered_after_a_reset() {
    let host = Host::new("{}");
    let mut turn = host.begin();
    block_on(turn.append_once("1", Message::user("Peas"))).unwrap();
    host.prepare(&mut turn);
    block_on(turn.finish()).unwrap();
    block_on(host.sessions.reset(&sender_key())).unwrap();
    assert!(deliver(&host, "1", "Peas").1);
}

#[test]
fn receipts_do_not_grow_with_the_conversation_and_no_message_pushes_out_a_triggers() {
    let host = Host::new("{}");
    deliver(&host, "new", "/new");
    (0..40).for_each(|id| _ = deliver(&host, &id.to_string(), "Hi"));
    assert_eq!(host.main_row().get::<String>("turnkeepReceipts").unwrap().split(' ').count(), 32);
    assert_eq!(deliver(&host, "new", "/new"), (Start::Continued, false));
}

#[test]
fn a_purged_message_leaves_no_digest_of_its_text_and_does_not_come_back() {
    let [one, other] = ["4711", "1234"].map(|secret| {
        let host = Host::new("{}");
        let batch = [("1", secret), ("2", "/new"), ("3", "Hello")];
        batch.iter().for_each(|(id, text)| _ = deliver(&host, id, text));
        block_on(host.sessions.purge(&sender_key(), &"1".into())).unwrap();
        assert_eq!(
            batch.map(|(id, text)| deliver(&host, id, text)),
            [(Start::Continued, false); 3]
        );
        host.main_row().get::<String>("turnkeepReceipts").unwrap()
    });
    assert_eq!(one, other);
}

#[test]
fn a_thread_refuses_a_new_message_under_an_id_of_its_parents_and_knows_the_same_one() {
    let host = Host::new("{}");
    deliver(&host, "1", "Peas");
    host.say("Hello");
    host.clock.advance(MINUTE);
    let mut thread = block_on(host.sessions.begin(&sender().with_thread("1"))).unwrap();
    let mut append = |text| block_on(thread.append_once("1", Message::user(text)));
    assert!(matches!((append("Beans"), append("Peas")), (Err(Error::IdTaken { .. }), Ok(false))));
}
