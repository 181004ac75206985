//! What the library promises. Each function panics if its promise is broken.

use std::collections::BTreeSet;

use futures_lite::future::block_on;
use turnkeep::context::PrefixChange;
use turnkeep::pruning::Estimator;
use turnkeep::transcript::{Branch, Entry, EntryKind, Item};
use turnkeep::{CompactionReport, Prompt, Reader, Request, Role, SummaryRequest};
use turnkeep_compaction::internal::pins;
use turnkeep_testkit::checker;

use crate::audit::Stored;
use crate::contents::Contents;
use crate::model::{Conversation, Said, SentPrompt, Session};
use crate::provider::tokens_of;
use crate::setup::Setup;
use crate::words::Marker;

pub(crate) fn markers(items: &[Item]) -> Vec<Marker> {
    items.iter().filter_map(|item| Marker::of(item.message())).collect()
}

pub(crate) fn nothing_acknowledged_is_lost(session: &Session, stored: &Stored) {
    the_context_is_what_was_said(session, &stored.context);
    assert_eq!(stored.context.damage().len(), 0, "the transcript is damaged");
    for name in &session.annotations {
        assert!(stored.row.contains(name), "the row lost the field {name}");
    }
}

pub(crate) fn the_transcript_is_what_was_said(session: &Session, history: &[Item]) {
    holds_the_line("the transcript", &markers(history), session, session.moved);
    for item in history {
        conversations_stay_apart(session, "the transcript", &item.message().text());
    }
}

/// True of a new process and of a cached session alike.
pub(crate) fn the_context_is_what_was_said(session: &Session, context: &Branch) {
    holds_the_line("the context", &markers(context.items()), session, session.compacted);
    assert_eq!(pins(context), session.pins, "the pins differ");
    for item in context.items() {
        let Some(marker) = Marker::of(item.message()) else { continue };
        assert!(
            item.message().text() == session.said[&marker].message.text(),
            "{marker:?} changed"
        );
    }
}

/// `found` is an unbroken end of the line that lacks at most its first `optional` messages. Before
/// that, a successor may have one earlier reply and its results.
fn holds_the_line(what: &str, found: &[Marker], session: &Session, optional: usize) {
    let line = &session.line;
    let unbroken =
        found.iter().rev().zip(line.iter().rev()).take_while(|(one, other)| one == other).count();
    let (extra, mut earlier) =
        (&found[..found.len() - unbroken], line[..line.len() - unbroken].iter());
    let is_brought_back = |(place, marker): (usize, &Marker)| {
        // A purged reply has no marker, and its results then answer none.
        let is_reply = place == 0
            && session.said.get(marker).is_none_or(|said| {
                said.message.role() != Role::ToolResult || said.answers.is_some()
            });
        let role = if is_reply { Role::Assistant } else { Role::ToolResult };
        session.moved > 0
            && earlier.any(|said| said == marker)
            && session.said[marker].message.role() == role
    };
    let holds = unbroken + optional >= line.len() && extra.iter().enumerate().all(is_brought_back);
    assert!(
        holds,
        "{what} is not what was said\nfound {found:?}\nsaid {line:?}, from {optional} on"
    );
}

pub(crate) fn every_prompt_is_valid(prompt: &Prompt, body: &str) {
    let (model, parsed) = (prompt.model(), serde_json::from_str(body).unwrap());
    if let Err(reason) = checker::check(model.api().as_str(), model.provider(), model.id(), &parsed)
    {
        panic!("{} would refuse the prompt: {reason}\n{body:.4000}", model.id());
    }
}

pub(crate) fn every_prompt_fits(prompt: &Prompt, body: &str, estimator: &Estimator) {
    let (model, size) = (prompt.model(), prompt.report().size());
    let (tokens, room) =
        (tokens_of(prompt, estimator), model.window() - prompt.max_output_tokens());
    let sizes = || {
        let size = |item: &turnkeep::transcript::Item| {
            (item.message().role(), item.entry_id().cloned(), estimator.message(item))
        };
        Vec::from_iter(prompt.items().iter().map(size))
    };
    assert!(
        tokens <= room,
        "a prompt does not fit\n{tokens} tokens in {room}: {size:?}\n{:?}",
        sizes()
    );
    let (bytes, limit) = (body.len() as u64, model.max_request_bytes());
    assert!(bytes <= limit, "a request is over its byte limit\n{bytes} bytes in {limit}: {size:?}");
}

/// That it ends at all is checked by the bounds on a step's polls and on a turn's retries.
pub(crate) fn compaction_ends_with_less(report: &CompactionReport) {
    let (before, after) = (report.tokens_before(), report.tokens_after());
    assert!(after.is_some_and(|after| after < before), "a compaction gained nothing\n{report:?}");
}

pub(crate) fn compaction_keeps_pins_and_pairs(session: &Session, context: &Branch) {
    let summary = context.compaction().and_then(Entry::summary).expect("a compaction was undone");
    conversations_stay_apart(session, "a summary", summary);
    for pin in &session.pins {
        assert!(summary.contains(pin), "a summary lacks a pin\n{pin:?} in {summary:?}");
    }
    let kept = context.entries().iter().filter(|entry| entry.kind() == EntryKind::Message);
    let kept: Vec<_> = kept.filter_map(|entry| Marker::of(entry.message()?)).collect();
    for result in kept.iter().filter(|marker| !session.excluded.contains_key(marker)) {
        let call = session.said.get(result).and_then(|said| said.answers);
        assert!(
            call.is_none_or(|call| kept.contains(&call) || session.excluded.contains_key(&call)),
            "a result was parted from its call\n{result:?} in {kept:?}"
        );
    }
}

pub(crate) fn a_failed_compaction_changes_nothing(before: &Stored, after: &Stored) {
    assert!(
        before.context.items() == after.context.items(),
        "a failed compaction changed the context"
    );
    assert_eq!(
        before.row.session_id(),
        after.row.session_id(),
        "a failed compaction moved the session"
    );
}

pub(crate) fn the_summariser_is_sent_no_more_than_fits(
    setup: &Setup,
    request: &Request,
    asked: &SummaryRequest,
) {
    let (estimator, window) = (setup.estimator(request.model()), setup.summarizer_window(request));
    let tokens =
        estimator.text(asked.system()) + estimator.text(asked.user()) + asked.max_output_tokens();
    assert!(tokens <= window, "a summary request does not fit\n{tokens} tokens in {window}");
}

/// The prompt begins with the last, or its report gives a reason, and that reason is true.
pub(crate) fn the_prefix_holds_still(
    last: &SentPrompt,
    next: &SentPrompt,
    reason: Option<PrefixChange>,
) {
    let is_same_call =
        (&last.model, &last.system, &last.tools) == (&next.model, &next.system, &next.tools);
    let Some(reason) = reason else {
        let place =
            last.history.iter().zip(&next.history).take_while(|(old, new)| old == new).count();
        let show = |prompt: &SentPrompt| {
            format!("{:.600}", serde_json::json!(prompt.history.get(place)).to_string())
        };
        assert!(
            !is_same_call || place == last.history.len(),
            "the prefix moved with no reason given (on record: {})\nblock {place} was {}\nand is {}",
            last.is_on_record,
            show(last),
            show(next),
        );
        return;
    };
    let is_true = match reason {
        PrefixChange::Model => last.model != next.model || last.is_stand_in != next.is_stand_in,
        PrefixChange::SystemPrompt => last.system != next.system,
        PrefixChange::Tools => last.tools != next.tools,
        PrefixChange::Compaction => last.was_compacted_since,
        PrefixChange::History => last.was_rewritten_since || last.was_compacted_since,
        PrefixChange::Unrecorded => last.was_followed_by_mishap,
        _ => true,
    };
    assert!(
        is_true || !last.is_on_record,
        "the prefix is said to have moved for a false reason: {reason}"
    );
}

pub(crate) fn nothing_is_forgotten(reader: &Reader, marker: Marker, said: &Said, by_search: bool) {
    let entry = block_on(reader.entry(&said.entry_id)).unwrap();
    let text = entry.as_ref().and_then(Entry::message).map(|message| message.text());
    assert!(text == Some(said.message.text()), "a message cannot be read again\n{marker:?}");
    if by_search && !said.is_replaced {
        let hits = block_on(reader.search(&marker.to_string(), 100)).unwrap();
        let is_found = hits.iter().any(|hit| hit.role_name() == said.message.role_name());
        assert!(is_found, "a message cannot be found again\n{marker:?}");
    }
}

pub(crate) fn an_archive_is_kept(ended: &Session, stored: &Contents) {
    let kept = stored.markers();
    let lost = ended.said.keys().find(|marker| !kept.contains(marker));
    assert_eq!(lost, None, "a message of an ended session is in no archive");
}

/// Nothing turns up that was said to someone else, or before a reset.
pub(crate) fn conversations_stay_apart(session: &Session, what: &str, text: &str) {
    let foreign = Marker::all_in(text).find(|marker| !session.known.contains(marker));
    assert_eq!(foreign, None, "{what} holds words from another conversation");
}

pub(crate) fn no_two_conversations_share_a_key_or_a_file(conversations: &[Conversation]) {
    let (mut keys, mut files) = (BTreeSet::new(), BTreeSet::new());
    for Session { key, file, .. } in conversations.iter().flat_map(|each| &each.session) {
        assert!(keys.insert(key) && files.insert(file), "two conversations meet\n{key} in {file}");
        assert!(!file.contains(['/', '\\']), "a transcript is outside its folder\n{file}");
    }
}

pub(crate) fn what_was_excluded_is_not_sent(session: &Session, what: &str, text: &str) {
    let excluded = Marker::all_in(text).find(|marker| session.excluded.contains_key(marker));
    assert_eq!(excluded, None, "{what} holds an excluded message");
}
