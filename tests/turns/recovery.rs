//! Histories that a provider would refuse, and the cure for each kind of refusal.

use serde_json::json;
use turnkeep::context::{Classifier, CutReason, PrefixChange, Repair, RepairKind};
use turnkeep::providers::Overflow;
use turnkeep::{
    Api, Block, CompactionReason, Diagnosis, Error, Failure, Message, Model, Prompt, Request, Role,
    Turn,
};

use crate::harness::*;
use crate::pruning::{answer, cuts, images, picture};
use crate::scribe::*;

fn recover(turn: &mut Turn, status: u16, text: &str) -> Result<Diagnosis, Error> {
    block_on(turn.recover(Failure::new(text).with_status(status)))
}

fn call(id: &str) -> Block {
    Block::tool_call(id, "read", json!({}))
}

fn thought() -> Block {
    Block::thinking("Peas like shade.", Some("c2lnbmVk"))
}

fn has_thought(prompt: &Prompt) -> bool {
    prompt.messages().any(|message| message.blocks().first() == Some(&thought()))
}

fn has_repair(prompt: &Prompt, kind: RepairKind) -> bool {
    prompt.report().repairs().iter().map(Repair::kind).any(|each| each == kind)
}

fn fits(prompt: &Prompt, window: u64) -> bool {
    prompt.report().size().context().total() + prompt.max_output_tokens() <= window
}

impl Host {
    fn describe(&mut self, change: impl FnOnce(Model) -> Model) {
        self.request = self.request.clone().with_model(change(self.request.model().clone()));
    }

    fn think(&self) {
        let mut turn = self.ask("Sun or shade?");
        self.prepare(&mut turn);
        let reply = Message::assistant_blocks([thought(), Block::text("Shade.")]);
        block_on(turn.append(reply)).unwrap();
        block_on(turn.finish()).unwrap();
    }
}

#[test]
fn calls_that_a_crash_left_unanswered_get_errors_for_every_api() {
    let (mut host, _) = scripted(json!({}));
    let mut turn = host.ask("Read three");
    for message in [
        Message::assistant_blocks(["a", "b", "c"].map(call)),
        Message::tool_result("b", "read", "The real answer"),
        Message::tool_result("z", "read", "A stray"),
    ] {
        block_on(turn.append(message)).unwrap();
    }
    drop(turn);
    host.restart();

    for &api in Api::ALL {
        let tool = turnkeep::Tool::new("read", "", json!({"type": "object"}));
        host.request = Request::new(Model::new(api, "any", WINDOW)).with_tools([tool]);
        let (prompt, _) = host.say("Are you there?");
        let results: Vec<_> = prompt.messages().skip(2).take(3).collect();
        let ids = prompt.messages().flat_map(Message::tool_calls).map(|call| Some(call.id()));
        assert!(ids.eq(results.iter().map(|result| result.tool_call_id())), "{api}");
        assert!(results[0].is_error() && results[2].is_error(), "{api}");
        assert_eq!(results[1].text(), "The real answer");
        assert!(!texts(&prompt).concat().contains("A stray"));
        assert!(has_repair(&prompt, RepairKind::ResultAdded), "{api}");
        assert!(has_repair(&prompt, RepairKind::ResultOmitted), "{api}");
    }
}

#[test]
fn signed_reasoning_goes_back_only_to_the_model_that_wrote_it() {
    let (mut host, _) = scripted(json!({}));
    host.think();
    host.restart();
    assert!(has_thought(&host.say("Why?").0));

    host.request = Request::new(Model::new(Api::AnthropicMessages, "claude-opus-4-6", WINDOW));
    let (prompt, _) = host.say("And you?");
    assert!(!has_thought(&prompt) && has_repair(&prompt, RepairKind::ReasoningAsText));
}

#[test]
fn reasoning_from_before_a_compaction_is_left_out_whole() {
    let (host, _) = scripted(json!({"keepRecentTokens": 1000}));
    host.fill(0..6);
    host.think();
    host.clock.advance(MINUTE);
    host.compact_by_hand();
    let (prompt, _) = host.say("Why?");
    assert!(texts(&prompt).contains(&"Shade.".to_owned()));
    assert!(!has_thought(&prompt) && has_repair(&prompt, RepairKind::ReasoningOmitted));
}

#[test]
fn a_pending_call_keeps_its_reasoning() {
    let (mut host, _) = scripted(json!({}));
    host.describe(|model| model.with_reasoning(true));
    let mut turn = host.ask("Read it");
    host.prepare(&mut turn);
    block_on(turn.append(Message::assistant_blocks([thought(), call("a")]))).unwrap();
    block_on(turn.append(Message::tool_result("a", "read", prose(0, 50_000)))).unwrap();
    let prompt = host.prepare(&mut turn);
    assert!(has_thought(&prompt));
    assert_eq!(prompt.messages().last().unwrap().role(), Role::ToolResult);
}

#[test]
fn a_refused_history_loses_its_reasoning_and_a_second_refusal_is_the_hosts() {
    let (host, _) = scripted(json!({}));
    host.think();
    let refusal = "messages.1.content.0: Invalid `signature` in `thinking` block";
    let mut turn = host.ask("Why?");
    host.prepare(&mut turn);
    assert_eq!(recover(&mut turn, 400, refusal).unwrap(), Diagnosis::RefusedHistory);
    let prompt = host.prepare(&mut turn);
    assert!(!has_thought(&prompt) && cuts(&prompt, CutReason::RefusedHistory) == 1);
    assert!(matches!(recover(&mut turn, 400, refusal), Err(Error::Provider { .. })));
    assert!(turn.compactions().is_empty());
}

#[test]
fn a_refused_image_is_a_note_for_good_and_an_accepted_one_stays() {
    let (mut host, _) = scripted(json!({}));
    host.show(picture(100));
    let mut turn = host.begin();
    let id = block_on(turn.append(picture(200))).unwrap();
    assert_eq!(images(&host.prepare(&mut turn)), 2);
    let diagnosis = recover(&mut turn, 400, "Could not process image").unwrap();
    assert_eq!(diagnosis, Diagnosis::RefusedImage);
    drop(turn);

    host.restart();
    let (prompt, _) = host.say("Never mind");
    assert_eq!(images(&prompt), 1);
    let [cut] = prompt.report().cuts() else { panic!("{:?}", prompt.report()) };
    assert_eq!((cut.entry_id(), cut.reason()), (Some(&id), CutReason::RefusedImage));
}

#[test]
fn when_images_are_too_many_the_old_ones_go_and_the_new_one_stays() {
    let host = scripted(json!({})).0.window(200_000);
    (0..20).for_each(|_| drop(host.show(picture(100))));
    let mut turn = host.begin();
    block_on(turn.append(picture(200))).unwrap();
    assert_eq!(images(&host.prepare(&mut turn)), 21);
    recover(&mut turn, 400, "too many images and documents: 21 + 0 > 20").unwrap();
    let prompt = host.prepare(&mut turn);
    assert_eq!(images(&prompt), 4);
    assert!(prompt.report().cuts().iter().all(|cut| cut.reason() == CutReason::OldMedia));
}

#[test]
fn images_are_shed_to_meet_the_byte_budget_while_tokens_are_plenty() {
    let mut host = scripted(json!({})).0.window(200_000);
    host.describe(|model| model.with_max_request_bytes(250_000));
    host.show(picture(100_000));
    host.show(picture(100_000));
    let prompt = host.show(picture(100_000));
    assert!(prompt.report().size().bytes() <= 250_000 && images(&prompt) > 0);
    assert_eq!(prompt.report().prefix_change(), Some(PrefixChange::Cut(CutReason::ByteLimit)));

    host.restart();
    let (next, report) = host.say("Go on");
    assert_eq!((images(&next), next.report().prefix_change()), (images(&prompt), None));
    assert!(report.compactions().is_empty());
}

#[test]
fn a_request_that_cannot_meet_the_byte_budget_is_an_error_with_its_size() {
    let (mut host, _) = scripted(json!({}));
    host.describe(|model| model.with_max_request_bytes(2000));
    let error = block_on(host.ask(&prose(0, 900)).prepare(&host.request)).unwrap_err();
    assert!(matches!(error, Error::TooManyBytes { limit: 2000, .. }), "{error}");
}

#[test]
fn nothing_is_compacted_for_a_system_prompt_that_is_over_the_byte_budget_alone() {
    let (mut host, scribe) = scripted(json!({}));
    host.fill(0..4);
    host.describe(|model| model.with_max_request_bytes(2000));
    host.request = host.request.clone().with_system(prose(0, 900));
    let error = block_on(host.ask("Hello").prepare(&host.request)).unwrap_err();
    assert!(matches!(error, Error::TooManyBytes { bytes: 3900.., limit: 2000, .. }), "{error}");
    assert!(scribe.take_requests().is_empty());
}

#[test]
fn a_payload_error_sheds_images_and_compacts_nothing() {
    for (status, refusal) in [
        (413, "Request Entity Too Large"),
        (400, "Request payload size exceeds the limit: 150000 bytes."),
    ] {
        let host = scripted(json!({})).0.window(200_000);
        host.fill(0..4);
        host.show(picture(120_000));
        let mut turn = host.begin();
        block_on(turn.append(picture(60_000))).unwrap();
        host.prepare(&mut turn);
        let diagnosis = recover(&mut turn, status, refusal).unwrap();
        assert!(matches!(diagnosis, Diagnosis::TooManyBytes { .. }), "{diagnosis:?}");
        assert_eq!(images(&host.prepare(&mut turn)), 1);
        assert!(turn.compactions().is_empty());
    }
}

#[test]
fn the_byte_limit_of_one_field_is_not_taken_for_the_requests() {
    let (host, _) = scripted(json!({}));
    host.fill(0..4);
    let mut turn = host.ask("Go on");
    host.prepare(&mut turn);
    let error = recover(&mut turn, 400, "metadata.user_id exceeds 512 bytes").unwrap_err();
    assert!(matches!(error, Error::Provider { diagnosis: Diagnosis::Permanent, .. }));
    assert_eq!(host.prepare(&mut turn).model(), host.request.model());
    assert!(turn.compactions().is_empty());
}

#[test]
fn an_overflow_below_the_advertised_window_compacts_and_its_limit_outlasts_the_turn() {
    let host = scripted(json!({})).0.window(200_000);
    host.fill(0..30);
    let mut turn = host.ask("Go on");
    host.prepare(&mut turn);
    recover(&mut turn, 400, "prompt is too long: 16500 tokens > 16000 maximum").unwrap();
    assert!(fits(&host.prepare(&mut turn), 16_000));
    assert_eq!(reasons(turn.compactions()), [CompactionReason::Overflow]);
    answer(turn);
    assert_eq!(host.say("Go on").0.model().window(), 16_000);
}

#[test]
fn a_passing_fault_changes_nothing_and_a_good_reply_renews_the_retries() {
    let (host, _) = scripted(json!({}));
    let mut turn = host.ask("Read two");
    for id in ["a", "b"] {
        let first = host.prepare(&mut turn);
        for (status, text) in [(429, "Too many tokens per minute"), (529, "Overloaded")] {
            assert_eq!(recover(&mut turn, status, text).unwrap(), Diagnosis::Transient);
            assert!(host.prepare(&mut turn).messages().eq(first.messages()));
        }
        run_tool(&mut turn, id, "A page.");
    }
    host.prepare(&mut turn);
    let error = recover(&mut turn, 401, "invalid x-api-key").unwrap_err();
    assert!(matches!(error, Error::Provider { diagnosis: Diagnosis::Permanent, .. }));
}

#[test]
fn a_hosts_rule_reads_an_error_that_ours_do_not() {
    let (host, _) = scripted_with(config(json!({})), |builder| {
        builder.classifier(Classifier::default().with_rule(|failure| {
            let overflow = Overflow::default().with_limit(6000);
            (failure.message() == "E_FULL").then_some(Diagnosis::Overflow(overflow))
        }))
    });
    host.fill(0..10);
    let mut turn = host.ask("Go on");
    host.prepare(&mut turn);
    recover(&mut turn, 400, "E_FULL").unwrap();
    assert!(fits(&host.prepare(&mut turn), 6000));
    assert_eq!(reasons(turn.compactions()), [CompactionReason::Overflow]);
}

#[test]
fn an_excluded_entry_reaches_no_later_prompt_or_summary() {
    let (mut host, scribe) = scripted(json!({}));
    host.fill(0..4);
    let mut turn = host.ask("Read it");
    block_on(turn.append(Message::assistant_blocks([call("a")]))).unwrap();
    let id = block_on(turn.append(Message::tool_result("a", "read", "hemlock"))).unwrap();
    block_on(turn.exclude(&id)).unwrap();
    assert!(matches!(block_on(turn.exclude(&"absent".into())), Err(Error::NoEntry { .. })));
    answer(turn);

    host.restart();
    let (prompt, _) = host.say("Go on");
    assert!(!texts(&prompt).concat().contains("hemlock"));
    assert!(
        cuts(&prompt, CutReason::Excluded) == 1 && has_repair(&prompt, RepairKind::ResultAdded)
    );
    host.compact_by_hand();
    let input = scribe.take_input();
    assert!(input.contains("topic0") && !input.contains("hemlock"));
    assert!(host.transcript_text().contains("hemlock"));
}

#[test]
fn the_budget_follows_the_model_and_an_impossible_window_fails_at_once() {
    let host = scripted(json!({})).0.window(200_000);
    host.fill(0..40);
    assert!(host.say("Go on").1.compactions().is_empty());
    let host = host.window(WINDOW);
    let (prompt, report) = host.say("Go on");
    assert!(fits(&prompt, WINDOW) && report.compactions().len() == 1);

    let error = block_on(host.ask("Go on").prepare(&request(500))).unwrap_err();
    assert!(error.to_string().contains("500 tokens is too small"), "{error}");
}

#[test]
fn a_stand_in_sees_the_newest_messages_and_costs_the_usual_model_nothing() {
    let (mut host, scribe) = scripted(json!({}));
    host.fill(0..40);
    host.request = request(200_000);
    let (whole, _) = host.say("Before the outage");

    host.request = request(WINDOW).with_stand_in(true);
    let (brief, _) = host.say("During the outage");
    assert!(fits(&brief, WINDOW) && cuts(&brief, CutReason::SetAside) > 40);
    assert!(texts(&brief).concat().contains("topic39 "));
    host.restart();
    assert_eq!(host.say("Still out").0.report().prefix_change(), None);
    host.say_counted(9000);

    host.request = request(200_000);
    let (after, _) = host.say("After the outage");
    assert!(texts(&after).starts_with(&texts(&whole)));
    assert!(after.report().size().context().total() > whole.report().size().context().total());
    assert!(scribe.take_requests().is_empty());
}

#[test]
fn what_a_stand_in_refuses_is_kept_from_it_alone() {
    let (mut host, _) = scripted(json!({}));
    host.think();
    host.show(picture(100));
    let usual = host.request.clone();
    host.request = usual.clone().with_stand_in(true);
    let mut turn = host.ask("During the outage");
    for refusal in ["Could not process image", "Invalid `signature` in `thinking` block"] {
        host.prepare(&mut turn);
        recover(&mut turn, 400, refusal).unwrap();
    }
    drop(turn);

    host.restart();
    let brief = host.prepare(&mut host.begin());
    assert_eq!((images(&brief), has_thought(&brief)), (0, false));
    let another = Model::new(Api::AnthropicMessages, "claude-haiku-4-5", WINDOW);
    host.request = host.request.clone().with_model(another);
    assert_eq!(images(&host.prepare(&mut host.begin())), 1);
    host.request = usual;
    let whole = host.prepare(&mut host.begin());
    assert_eq!((images(&whole), has_thought(&whole)), (1, true));
}

#[test]
fn a_refusal_costs_no_image_that_was_not_sent() {
    for refusal in
        ["Could not process image", "Request payload size exceeds the limit: 900000 bytes."]
    {
        let (mut host, _) = scripted(json!({}));
        host.show(picture(100));
        host.describe(|model| model.with_images(false));
        let mut turn = host.ask("Go on");
        assert_eq!(images(&host.prepare(&mut turn)), 0);
        recover(&mut turn, 400, refusal).ok();
        drop(turn);

        host.describe(|model| model.with_images(true));
        assert_eq!(images(&host.prepare(&mut host.begin())), 1, "{refusal}");
    }
}

#[test]
fn a_stand_in_keeps_the_question_through_a_long_tool_loop_and_an_overflow() {
    let (mut host, scribe) = scripted(json!({}));
    host.request = request(8000).with_stand_in(true);
    let mut turn = host.ask("Read all forty pages");
    for number in 0..40 {
        let id = format!("c{number}");
        let step = Message::assistant_blocks([Block::text(prose(number, 300)), call(&id)]);
        block_on(turn.append(step)).unwrap();
        block_on(turn.append(Message::tool_result(&id, "read", "A page."))).unwrap();
        let prompt = host.prepare(&mut turn);
        assert!(fits(&prompt, 8000) && prompt.report().repairs().is_empty());
        assert_eq!(texts(&prompt)[0], "Read all forty pages");
    }
    let before = host.prepare(&mut turn).messages().len();
    recover(&mut turn, 400, "context length exceeded").unwrap();
    assert!(host.prepare(&mut turn).messages().len() < before);
    assert!(scribe.take_requests().is_empty());
}

#[test]
fn a_one_off_message_that_can_never_fit_costs_no_history() {
    let host = Host::new("{}").window(16_000);
    host.fill(0..3);
    let mut turn = host.ask("Next");
    let request = host.request.clone().with_one_off_messages([Message::user(prose(1, 30_000))]);
    let sent = (0..2).try_for_each(|_| block_on(turn.prepare(&request)).map(drop));
    assert_eq!((sent.is_err(), turn.compactions().len()), (true, 0));
}

#[test]
fn a_stated_byte_limit_is_kept_though_the_request_had_no_image() {
    let host = Host::new("{}");
    host.fill(0..3);
    let mut turn = host.ask("Next");
    host.prepare(&mut turn);
    let refusal = Failure::new("request_too_large: the request exceeds 1000000 bytes");
    block_on(turn.recover(refusal)).unwrap();
    assert_eq!(host.prepare(&mut turn).model().max_request_bytes(), 1_000_000);
}

#[test]
fn a_model_that_is_tried_after_another_gave_up_starts_with_its_own_remedies_and_retries() {
    for (status, text) in [(400, "prompt is too long"), (529, "Overloaded")] {
        let mut host = Host::new("{}");
        let mut turn = host.ask("Sun or shade?");
        while block_on(turn.prepare(&host.request)).is_ok()
            && recover(&mut turn, status, text).is_ok()
        {}

        host.describe(|_| Model::new(Api::OpenAiChat, "larger", 1_000_000));
        assert_eq!(texts(&host.prepare(&mut turn)), ["Sun or shade?"], "{text}");
        assert_eq!(recover(&mut turn, 529, "Overloaded").unwrap(), Diagnosis::Transient);
    }
}

#[test]
fn retries_end_for_a_host_that_alternates_two_models() {
    let mut host = Host::new("{}");
    let mut turn = host.ask("Sun or shade?");
    let retries = ["one", "other"].iter().cycle().take(20).take_while(|name| {
        host.describe(|_| Model::new(Api::OpenAiChat, **name, 100_000));
        host.prepare(&mut turn);
        recover(&mut turn, 529, "Overloaded").is_ok()
    });
    assert_eq!(retries.count(), 4);
}

/// Runs turns on a Chat server whose count `count` derives from the prompt's size and its new part's.
/// Returns the size of each prompt, and the number of compactions.
fn talk_to_local_server(one_off: u64, count: impl Fn(u64, u64) -> u64) -> (Vec<u64>, usize) {
    let mut host = Host::new("{}");
    host.request =
        Request::new(Model::new(Api::OpenAiChat, "gpt-oss", 128_000).with_provider("ollama"));
    if one_off > 0 {
        host.request =
            host.request.with_one_off_messages([Message::user(prose(0, one_off as usize))]);
    }
    let (mut sizes, mut compactions) = (Vec::<u64>::new(), 0);
    for number in 0..20 {
        let mut turn = host.ask(&prose(number, 1_200 + number % 2 * 300));
        let size = host.prepare(&mut turn).report().size().message_tokens();
        let counted = count(size, size.saturating_sub(sizes.last().copied().unwrap_or(0)));
        let reply = Message::assistant("Noted.").with_usage(turnkeep::Usage::new(counted, 3));
        block_on(turn.append(reply)).unwrap();
        compactions += block_on(turn.finish()).unwrap().compactions().len();
        sizes.push(size);
    }
    (sizes, compactions)
}

#[test]
fn a_server_that_cuts_prompts_is_sent_summaries_that_fit_its_window() {
    for window in [2_048, 4_096] {
        let (sizes, compactions) = talk_to_local_server(0, |size, _| size.min(window));
        assert!(sizes[8..].iter().all(|size| *size <= window) && compactions > 0, "{sizes:?}");
    }
}

#[test]
fn a_server_that_is_frugal_counts_only_uncached_tokens_or_miscounts_once_keeps_its_window() {
    for divisor in [2, 3, 10] {
        assert_eq!(talk_to_local_server(0, |size, _| size / divisor).1, 0);
    }
    for one_off in [0, 2_000] {
        assert_eq!(talk_to_local_server(one_off, |_, new| new + one_off).1, 0);
    }
    let once = |size, _| if (10_000..11_500).contains(&size) { 3_000 } else { size };
    assert_eq!(talk_to_local_server(0, once).1, 0);
}

#[test]
fn a_result_that_a_repair_makes_up_counts_towards_the_prompt() {
    let host = Host::new("{}");
    let mut turn = host.ask("Read it");
    host.prepare(&mut turn);
    let call = Message::assistant_blocks([Block::tool_call("a", "read", json!({}))]);
    block_on(turn.append(call.with_usage(turnkeep::Usage::new(20, 10)))).unwrap();
    let prompt = host.prepare(&mut turn);
    let made_up = prompt.messages().last().filter(|result| result.is_error()).unwrap();
    let size = prompt.report().size().context();
    assert!(
        size.reported() == 30 && size.total() >= 30 + made_up.text().len() as u64 / 6,
        "{size:?}"
    );
}
