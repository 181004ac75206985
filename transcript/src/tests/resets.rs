//! Reset entries, and messages that are excluded from the context.

use serde_json::{Value, json};

use super::{Session, copied, header, lines_of, metered, now, resume, texts};
use crate::{Block, CommitStatus, Draft, EntryId, Message, Usage};

impl Session {
    /// Appends a reset as another writer would, and checks that absorbing it equals resuming.
    fn reset(&mut self, first_kept: Option<&EntryId>) {
        let (id, parent) = (format!("reset-{}", self.log.len()), self.branch.leaf());
        let mut reset = json!({"type": "reset", "id": id, "parentId": parent, "reason": "new"});
        if let Some(first_kept) = first_kept {
            (reset["reason"], reset["firstKeptEntryId"]) = (json!("daily"), json!(first_kept));
        }
        let line = format!("{reset}\n");
        self.log.extend(line.bytes());
        if self.branch.absorb(line.as_bytes()) == CommitStatus::NeedsResume {
            self.branch = resume(&self.log);
        }
        assert_eq!(self.branch.repaired(), resume(&self.log).repaired());
    }

    /// The context, which a fresh resume and a fork must find too.
    fn context(&self) -> Vec<String> {
        let fork = crate::fork_through(header("child"), self.branch.leaf().unwrap().clone());
        assert_eq!(resume(&copied(fork, &self.log).1).items(), self.branch.items());
        assert_eq!(resume(&self.log).items(), self.branch.items());
        texts(self.branch.items())
    }

    fn successor(&self) -> Vec<u8> {
        copied(crate::successor(header("next")), &self.log).1
    }
}

fn excluded(message: Message) -> Draft {
    Draft::message(message.with_field("excludeFromContext", true))
}

fn note(text: &str) -> Message {
    Message::user(text).with_field("role", "custom").with_field("customType", "note")
}

#[test]
fn a_reset_ends_the_context_and_the_summary_before_it() {
    let mut session = Session::new();
    session.append(Draft::thinking_level_change("high"));
    let kept = session.say("old");
    session.append(Draft::compaction("old summary", Some(kept), 9));
    session.reset(None);
    assert_eq!((session.context().len(), session.branch.compaction()), (0, None));
    session.say("new");
    assert_eq!(session.context(), ["new"]);
    assert_eq!(session.successor(), b"");
    let branch = crate::Branch::resume_with_settings().run(&session.log).unwrap();
    assert_eq!(branch.thinking_level(), Some("high"));
}

#[test]
fn resume_reads_no_further_back_than_a_reset() {
    let mut session = Session::new();
    session.chatter(2_000);
    session.reset(None);
    let (_, cost) = metered(crate::Branch::resume(), &session.log);
    assert!(!cost.used_index && cost.bytes < session.log.len() / 4, "{cost:?}");
}

#[test]
fn a_reset_keeps_only_dialogue_and_paired_results_even_after_a_compaction() {
    let call = |id| Message::assistant_blocks([Block::tool_call(id, "read", json!({}))]);
    let mut session = Session::new();
    session.append(Draft::message(call("c1")));
    let first_kept = session.append(Draft::message(Message::tool_result("c1", "read", "orphan")));
    let question = session.say("question");
    session.append_all([
        Draft::custom_message("note", json!("note"), true),
        Draft::compaction("old summary", Some(question.clone()), 9),
        Draft::message(note("custom role")),
        Draft::message(call("c2")),
        Draft::message(Message::tool_result("c2", "read", "paired")),
    ]);
    session.reset(Some(&first_kept));
    assert_eq!(session.context(), ["question", "", "paired"]);

    session.append(Draft::compaction("summary", Some(question), 9));
    assert_eq!(session.context(), ["summary", "question", "", "paired"]);
    assert_eq!(texts(resume(&session.successor()).items()), session.context());
}

#[test]
fn a_compaction_cannot_keep_what_a_reset_cleared() {
    let mut session = Session::new();
    let cleared = session.say("cleared");
    session.reset(None);
    session.say("new");
    session.append(Draft::compaction("summary", Some(cleared), 9));
    assert_eq!(session.context(), ["summary", "new"]);
}

#[test]
fn a_successor_brings_back_no_reply_from_before_a_reset() {
    let mut session = Session::new();
    session.append(Draft::compaction("cleared summary", None, 9));
    session.reply("cleared");
    session.reset(None);
    session.say("summarised");
    let kept = session.say("kept");
    session.append(Draft::compaction("summary", Some(kept), 9));
    let copy = session.successor();
    assert_eq!(texts(resume(&copy).items()), ["summary", "kept"]);
    assert!(!Value::from(lines_of(&copy)).to_string().contains("cleared"));
}

#[test]
fn a_reset_on_an_abandoned_branch_clears_nothing() {
    let mut session = Session::new();
    let first = session.say("first");
    session.reset(None);
    session.say("abandoned");
    session.append(Draft::leaf(Some(first)));
    assert_eq!(session.context(), ["first"]);
}

#[test]
fn a_rewrite_across_a_reset_keeps_what_the_reset_kept() {
    let mut session = Session::new();
    let (cleared, kept) = (session.say("cleared"), session.say("kept"));
    session.reset(Some(&kept));
    for (target, expected) in [(cleared, "kept"), (kept, "replaced")] {
        let scan = session.branch.rewrite(vec![(target, Message::user("replaced"))], None, now());
        let rewritten = [&session.log, scan.run(&session.log).unwrap().bytes()].concat();
        assert_eq!(texts(resume(&rewritten).items()), [expected]);
    }
}

#[test]
fn a_reply_that_a_reset_kept_is_used_without_its_token_count() {
    let mut session = Session::new();
    let reply = Draft::message(Message::assistant("reply").with_usage(Usage::new(9_000, 5)));
    let kept = session.append(reply.clone());
    session.reset(Some(&kept));
    session.append(reply);
    let is_counted = |item: &crate::Item| item.message().usage().is_some();
    assert!(session.branch.repaired().iter().map(is_counted).eq([false, true]));
}

#[test]
fn an_excluded_message_is_in_context_only_while_a_reset_keeps_it() {
    let mut session = Session::new();
    let first = session.say("shown");
    session.append_all([Message::user("aside"), note("note")].map(excluded));
    assert_eq!(session.context(), ["shown"]);
    session.reset(Some(&first));
    session.append(excluded(Message::assistant("later aside")));
    assert_eq!(session.context(), ["shown", "aside"]);
    session.append(Draft::compaction("summary", Some(first), 9));
    assert_eq!(session.context(), ["summary", "shown"]);
}
