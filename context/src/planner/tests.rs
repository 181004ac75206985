use std::time::UNIX_EPOCH;

use turnkeep_compaction::{CompactionSettings, FlushState};
use turnkeep_providers::{Api, Diagnosis, Model, Overflow};
use turnkeep_pruning::PruningSettings;
use turnkeep_transcript::{Draft, EntryId};

use super::*;
use crate::engine::EngineHost;
use crate::engine::test_host::TestHost;
use crate::prompt::Request;

/// A planner with its session, and no I/O around them.
struct Planned {
    host: TestHost,
    cache: PromptCache,
    planner: Planner,
    request: Request,
}

impl Planned {
    fn with_exchanges(count: usize) -> Self {
        let mut host = TestHost::new(8_192);
        for number in 0..count {
            host.say(Message::user(format!("Question {number}?")));
            host.say(Message::assistant("and so on ".repeat(100)));
        }
        host.say(Message::user("And now?"));
        let governor = Governor::new(&CompactionSettings::default()).with_flushes(true);
        let model = Model::new(Api::OpenAiChat, "small", 8_192);
        let request = Request::new(model).with_max_output_tokens(500);
        Self { host, cache: PromptCache::default(), planner: Planner::new(governor), request }
    }

    fn next(&mut self) -> Action {
        let (limits, settings) = (StatedLimits::default(), CompactionSettings::default());
        let facts = Facts {
            branch: self.host.branch(),
            call: &ModelCall::new(&self.request, &limits, &settings, None).unwrap(),
            pruning: &PruningSettings::default(),
            flush_state: FlushState::new(0, None),
            now: UNIX_EPOCH,
        };
        let assembly = Assembly::new(self.host.items());
        self.planner.next(&mut self.cache, &facts, assembly, EngineRole::Plain).unwrap()
    }

    fn send(&mut self) -> Prompt {
        let Action::Send(built) = self.next() else { panic!("the prompt does not fit") };
        self.planner.hand_out(&mut self.cache, built)
    }

    fn fail(&mut self, diagnosis: Diagnosis) -> Option<Recovery> {
        let failure = (&turnkeep_providers::Failure::new(""), diagnosis);
        let planned = self.planner.on_failure(&mut self.cache, failure, std::time::UNIX_EPOCH);
        planned.map(|(_, recovery)| recovery)
    }

    fn entry(&self, index: usize) -> EntryId {
        self.host.branch().entries()[index].id().clone()
    }
}

#[test]
fn a_full_context_is_flushed_once_and_then_compacted() {
    let mut planned = Planned::with_exchanges(40);
    assert!(matches!(planned.next(), Action::Flush));
    assert!(matches!(planned.next(), Action::Compact(_)));
}

#[test]
fn a_fallback_model_gets_a_shorter_prompt_and_no_flush_or_compaction() {
    let mut planned = Planned::with_exchanges(40);
    planned.request = planned.request.clone().with_stand_in(true);
    let Action::Record(record) = planned.next() else { panic!("nothing was set aside") };
    planned.host.append(record.to_draft());
    assert!(planned.send().messages().len() < 40);
}

#[test]
fn an_overflow_is_answered_with_a_compaction_and_an_outage_with_two_retries() {
    let mut planned = Planned::with_exchanges(2);
    assert_eq!(planned.fail(Diagnosis::Transient), None, "no prompt awaits a reply");
    for expected in [Recovery::Retry, Recovery::Retry, Recovery::GiveUp] {
        planned.send();
        assert_eq!(planned.fail(Diagnosis::Transient), Some(expected));
    }
    planned.send();
    assert_eq!(planned.fail(Diagnosis::Overflow(Overflow::default())), Some(Recovery::Retry));
    assert!(matches!(planned.next(), Action::Compact(_)));
}

#[test]
fn a_prompt_without_a_reply_fails_the_turn() {
    let mut planned = Planned::with_exchanges(1);
    planned.send();
    assert_eq!(planned.planner.outcome(), TurnOutcome::Failed);
    planned.planner.on_reply(&Message::assistant("Done."));
    assert_eq!(planned.planner.outcome(), TurnOutcome::Succeeded);
}

#[test]
fn the_cache_follows_cuts_that_are_appended_and_forgets_those_of_a_branch_that_was_left() {
    let mut planned = Planned::with_exchanges(2);
    let says_first_question =
        |prompt: Prompt| prompt.messages().any(|message| message.text().contains("Question 0"));
    assert!(says_first_question(planned.send()));

    let (first, last) = (planned.entry(0), planned.entry(4));
    planned.host.append(CutRecord::exclude(first).to_draft());
    assert!(!says_first_question(planned.send()));

    // The new branch is as long as the old one, so only the entries' ids tell them apart.
    planned.host.append(Draft::leaf(Some(last)));
    planned.host.say(Message::assistant("Something else."));
    assert!(says_first_question(planned.send()));
}

#[test]
fn a_fallback_model_is_served_after_the_summariser_has_failed_the_usual_one() {
    let mut planned = Planned::with_exchanges(40);
    assert!(matches!(planned.next(), Action::Flush));
    assert!(matches!(planned.next(), Action::Compact(_)));
    let outage = turnkeep_compaction::SummaryError::Timeout.into();
    assert!(planned.planner.on_compaction(Err(&outage)));

    planned.request = Request::new(Model::new(Api::OpenAiChat, "other", 8_192)).with_stand_in(true);
    assert!(matches!(planned.next(), Action::Record(_)));
}
