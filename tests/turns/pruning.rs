//! What the model sees of old results and images, and what the prompt's report says of it.

use serde_json::{Value, json};
use turnkeep::context::{CutReason, PrefixChange};
use turnkeep::pruning::{Estimator, Tokenizer};
use turnkeep::{Api, Block, Message, Model, Prompt, Request, Role, Tool, Turn, Usage};

use crate::harness::*;
use crate::scribe::*;

const CLOCK_ENTRY: &str = "openclaw.cache-ttl";

/// Results of up to 16,000 characters go out whole, and trimming starts at 48,000 in all.
const ROOMY: u64 = 40_000;

fn pruning_host(settings: Value) -> Host {
    let mut config = config(json!({}));
    config["agents"]["defaults"]["contextPruning"] = settings;
    scripted_with(config, |builder| builder).0.window(ROOMY)
}

fn page(number: usize) -> String {
    prose(number, 3200)
}

/// A PNG's signature and then zeros, in about `bytes` of base64.
pub(crate) fn picture(bytes: usize) -> Message {
    let data = format!("iVBORw0KGgoA{}", "AAAA".repeat(bytes / 4));
    Message::user_blocks([Block::text("Look."), Block::image("image/png", data)])
}

pub(crate) fn images(prompt: &Prompt) -> usize {
    let blocks = prompt.messages().flat_map(Message::blocks);
    blocks.filter(|block| block.str_field("type") == Some("image")).count()
}

pub(crate) fn cuts(prompt: &Prompt, reason: CutReason) -> usize {
    prompt.report().cuts().iter().filter(|cut| cut.reason() == reason).count()
}

fn extends(prompt: &Prompt, earlier: &Prompt) -> bool {
    prompt.messages().take(earlier.messages().len()).eq(earlier.messages())
}

pub(crate) fn answer(mut turn: Turn) {
    block_on(turn.append(Message::assistant("Noted."))).unwrap();
    block_on(turn.finish()).unwrap();
}

impl Host {
    /// Four results of nearly 14,000 characters, and enough replies that none of them is recent.
    fn read_pages(&self) {
        let mut turn = self.ask("Read the pages");
        for number in 0..4 {
            run_tool(&mut turn, &format!("c{number}"), &page(number));
        }
        self.prepare(&mut turn);
        answer(turn);
        self.say("Thanks");
        self.say("That is all");
    }

    pub(crate) fn show(&self, message: Message) -> Prompt {
        let mut turn = self.begin();
        block_on(turn.append(message)).unwrap();
        let prompt = self.prepare(&mut turn);
        answer(turn);
        prompt
    }

    fn trims_after_a_pause(&self) -> usize {
        self.read_pages();
        self.clock.advance(HOUR);
        cuts(&self.say("Back again").0, CutReason::Trimmed)
    }
}

#[test]
fn pruning_waits_until_a_whole_ttl_has_passed_since_the_last_turn() {
    let host = pruning_host(json!({"mode": "cache-ttl"}));
    host.read_pages();
    for _ in 0..2 {
        host.clock.advance(4 * MINUTE);
        let (warm, _) = host.say("Still here");
        assert_eq!((warm.report().cuts(), warm.report().prefix_change()), (&[][..], None));
    }
    assert!(host.transcript_text().lines().last().unwrap().contains(CLOCK_ENTRY));

    host.clock.advance(5 * MINUTE);
    let (cold, _) = host.say("Back again");
    assert_eq!(cuts(&cold, CutReason::Trimmed), 4);
    assert_eq!(cold.report().prefix_change(), Some(PrefixChange::Cut(CutReason::Trimmed)));
}

#[test]
fn each_model_has_a_clock_of_its_own() {
    let mut host = pruning_host(json!({"mode": "cache-ttl"}));
    host.read_pages();
    host.clock.advance(HOUR);
    host.request = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", ROOMY));
    assert_eq!(host.say("Another model").0.report().cuts(), []);
    host.request = request(ROOMY);
    assert_eq!(cuts(&host.say("The first again").0, CutReason::Trimmed), 4);
}

#[test]
fn what_was_pruned_stays_pruned_after_a_restart_and_is_stored_whole() {
    let mut host = pruning_host(json!({"mode": "cache-ttl"}));
    host.read_pages();
    let stored = host.transcript_text();
    host.clock.advance(HOUR);
    let (pruned, _) = host.say("Back again");

    host.restart();
    let (next, _) = host.say("And again");
    assert_eq!(cuts(&next, CutReason::Trimmed), 4);
    assert!(extends(&next, &pruned));
    assert_eq!(next.report().prefix_change(), None);
    assert!(host.transcript_text().starts_with(&stored));
    assert!(host.history(&sender_key()).contains(&page(0)));
}

#[test]
fn results_are_cleared_oldest_first_unless_their_tool_is_denied() {
    let mut settings = json!({
        "mode": "cache-ttl",
        "hardClearRatio": 0.05,
        "minPrunableToolChars": 0,
        "hardClear": {"placeholder": "[gone]"},
    });
    let host = pruning_host(settings.clone());
    host.read_pages();
    host.clock.advance(HOUR);
    let (prompt, _) = host.say("Back again");
    let results = prompt.messages().filter(|message| message.role() == Role::ToolResult);
    let cleared: Vec<_> = results.map(|result| result.text() == "[gone]").collect();
    assert_eq!(cleared, [true, true, false, false]);

    settings["tools"] = json!({"deny": ["RE*"]});
    let host = pruning_host(settings);
    host.read_pages();
    host.clock.advance(HOUR);
    assert_eq!(host.say("Back again").0.report().cuts(), []);
}

#[test]
fn nothing_is_pruned_or_clocked_by_default() {
    let host = pruning_host(json!({}));
    assert_eq!(host.trims_after_a_pause(), 0);
    assert!(!host.transcript_text().contains(CLOCK_ENTRY));
}

#[test]
fn anthropic_credentials_turn_pruning_on_for_eligible_models_and_the_host_can_overrule() {
    let trims = |request: Request| {
        let mut config = config(json!({}));
        config["auth"] = json!({"profiles": {"mine": {"provider": "anthropic", "mode": "oauth"}}});
        let (mut host, _) = scripted_with(config, |builder| builder);
        host.request = request;
        host.trims_after_a_pause()
    };
    let other = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", ROOMY));
    assert_eq!(trims(request(ROOMY)), 4);
    assert_eq!(trims(request(ROOMY).with_pruning_eligible(false)), 0);
    assert_eq!(trims(other.clone()), 0);
    assert_eq!(trims(other.with_pruning_eligible(true)), 4);
}

#[test]
fn a_session_that_never_idles_is_pruned_in_batches_under_pressure() {
    let host = pruning_host(json!({"mode": "cache-ttl", "pressureRatio": 0.3}));
    let mut turn = host.ask("Read the pages");
    let (mut last, mut batches) = (host.prepare(&mut turn), 0);
    for number in 0..12 {
        run_tool(&mut turn, &format!("c{number}"), &prose(number, 1800));
        let prompt = host.prepare(&mut turn);
        let change = prompt.report().prefix_change();
        assert_eq!(change.is_none(), extends(&prompt, &last));
        if change == Some(PrefixChange::Cut(CutReason::Trimmed)) {
            assert!(cuts(&prompt, CutReason::Trimmed) >= cuts(&last, CutReason::Trimmed) + 3);
            batches += 1;
        }
        last = prompt;
    }
    assert!((1..=3).contains(&batches), "{batches} batches");
}

#[test]
fn by_default_an_image_stays_while_there_is_room() {
    let host = pruning_host(json!({}));
    host.show(picture(100));
    for _ in 0..8 {
        let prompt = host.say("What else is in it?").0;
        assert_eq!((images(&prompt), prompt.report().prefix_change()), (1, None));
    }
}

#[test]
fn by_default_old_images_go_before_anything_is_summarised() {
    let host = Host::new("{}").window(64_000);
    let prompts = Vec::from_iter((0..60).map(|_| host.show(picture(100))));
    assert!(images(&prompts[10]) == 11 && images(&prompts[59]) < 60);
    assert!(!host.transcript_text().contains(r#""type":"compaction""#));
}

#[test]
fn on_request_an_image_becomes_a_note_after_three_more_turns() {
    let host = pruning_host(json!({"removeOldMedia": true}));
    host.show(picture(100));
    for _ in 0..3 {
        assert_eq!(images(&host.say("Go on").0), 1);
    }
    let (prompt, _) = host.say("Go on");
    assert!(texts(&prompt)[0].contains("[image data removed - already processed by model]"));
    assert_eq!(prompt.report().prefix_change(), Some(PrefixChange::Cut(CutReason::OldMedia)));
    assert!(host.transcript_text().contains("iVBORw0KGgo"));
}

#[test]
fn held_images_go_only_when_the_cache_is_cold_and_then_for_good() {
    let mut host = pruning_host(json!({"holdImagesUntilCold": true}));
    host.show(picture(100));
    for _ in 0..5 {
        let (prompt, _) = host.say("Go on");
        assert_eq!((images(&prompt), prompt.report().prefix_change()), (1, None));
    }
    host.clock.advance(HOUR);
    assert_eq!(images(&host.say("Back again").0), 0);
    host.restart();
    let (prompt, _) = host.say("And again");
    assert_eq!((images(&prompt), prompt.report().prefix_change()), (0, None));
}

#[test]
fn a_result_larger_than_the_window_is_cut_between_characters_and_stored_whole() {
    let (host, _) = scripted(json!({}));
    let (mut turn, giant) = (host.ask("Read it"), "🙂 ".repeat(100_000));
    run_tool(&mut turn, "c1", &giant);
    let prompt = host.prepare(&mut turn);
    let shown = texts(&prompt).pop().unwrap();
    assert!(shown.starts_with("🙂 ") && shown.contains("more characters truncated"));
    assert!(!shown.contains('\u{fffd}'));
    assert!(prompt.report().size().context().total() + prompt.max_output_tokens() <= WINDOW);
    assert_eq!(turn.branch().items().last().unwrap().message().text(), giant);
}

#[test]
fn forty_calls_in_one_turn_all_fit_and_keep_the_question_and_the_last_result() {
    let host = scripted(json!({})).0.window(8000);
    let mut turn = host.ask("Read all forty pages");
    for number in 0..40 {
        run_tool(&mut turn, &format!("c{number}"), &prose(number, 600));
        let prompt = host.prepare(&mut turn);
        assert!(prompt.report().size().context().total() + prompt.max_output_tokens() <= 8000);
        assert!(texts(&prompt).concat().contains("Read all forty pages"));
        assert!(texts(&prompt).pop().unwrap().starts_with(&format!("topic{number} ")));
    }
    assert!(!turn.compactions().is_empty());
}

#[test]
fn the_size_is_the_last_calls_count_with_its_cache_and_an_estimate_of_the_rest() {
    let (host, _) = scripted(json!({}));
    let mut turn = host.ask("Read the pages");
    for number in 0..12 {
        host.prepare(&mut turn);
        let id = format!("c{number}");
        let call = Message::assistant_blocks([Block::tool_call(&id, "read", json!({}))]);
        let usage = Usage::new(100, 10).with_cache_read(3000);
        block_on(turn.append(call.with_usage(usage))).unwrap();
        block_on(turn.append(Message::tool_result(&id, "read", "A short page."))).unwrap();
    }
    let size = host.prepare(&mut turn).report().size().context();
    assert_eq!(size.reported(), 3110);
    assert!((1..50).contains(&size.estimated()));

    answer(turn);
    let (uncounted, report) = host.say("A reply with no usage is not one of zero");
    assert_eq!(uncounted.report().size().context().reported(), 3110);
    assert!(report.compactions().is_empty());
}

#[test]
fn a_count_is_void_after_a_compaction_and_for_another_model() {
    let (mut host, _) = scripted(json!({}));
    host.fill(0..4);
    host.say_counted(5000);
    host.compact_by_hand();
    let (prompt, report) = host.say("Go on");
    assert_eq!(prompt.report().size().context().reported(), 0);
    assert!(report.context_tokens().unwrap() < 1000);

    host.say_counted(5000);
    host.request = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", WINDOW));
    assert_eq!(host.say("Go on").0.report().size().context().reported(), 0);
}

#[test]
fn the_estimate_knows_scripts_and_prices_an_image_by_kind() {
    let tokens = |message| pruning_host(json!({})).show(message).report().size().message_tokens();
    assert!(tokens(Message::user("豌豆需要水和一点阴凉".repeat(100))) > 700);
    assert_eq!(tokens(picture(2_000_000)), tokens(picture(100)));
}

#[test]
fn an_exact_tokenizer_sizes_the_prompt_and_sets_off_the_compaction() {
    struct Bytes;
    impl Tokenizer for Bytes {
        fn count(&self, text: &str) -> u64 {
            text.len() as u64
        }
    }
    let (host, _) =
        scripted_with(config(json!({})), |builder| builder.estimator(Estimator::exact(Bytes)));
    assert!(host.say(&prose(0, 450)).0.report().size().message_tokens() > 1950);
    host.fill(1..6);
    let (prompt, report) = host.say("Go on");
    assert_eq!(report.compactions().len(), 1);
    assert!(texts(&prompt).concat().len() < 8000);
}

#[test]
fn the_report_sizes_each_part_and_names_what_moved_the_prefix() {
    let (mut host, _) = scripted(json!({}));
    host.say("Hello");
    let tool = Tool::new("read", "Reads a file.", json!({"type": "object"}));
    host.request = host.request.clone().with_tools([tool]);
    assert_eq!(host.say("Go on").0.report().prefix_change(), Some(PrefixChange::Tools));

    host.request = host.request.clone().with_system(prose(0, 450));
    let (prompt, _) = host.say("Go on");
    assert_eq!(prompt.report().prefix_change(), Some(PrefixChange::SystemPrompt));
    let size = prompt.report().size();
    let parts = [size.system_tokens(), size.tool_tokens(), size.message_tokens()];
    assert!(parts[0] > 400 && !parts.contains(&0));
    assert_eq!(size.context().total(), parts.iter().sum::<u64>());
    #[cfg(feature = "wire")]
    assert!(serde_json::to_vec(&prompt.body()).unwrap().len() as u64 <= size.bytes());
}

#[test]
#[cfg(feature = "wire")]
fn a_body_with_a_system_breakpoint_stays_within_the_reported_size() {
    for api in [Api::OpenAiChat, Api::OpenAiResponses] {
        let (mut host, _) = scripted(json!({}));
        let model = Model::new(api, "gpt-5.6", WINDOW).with_reasoning(true);
        host.request = Request::new(model).with_system("Be brief.");
        let (prompt, _) = host.say("Hello");
        let body = serde_json::to_string(&prompt.body().with_system_breakpoint(true)).unwrap();
        assert!(body.contains(r#""text":"Be brief.","prompt_cache_breakpoint":"#), "{body}");
        assert!(body.len() as u64 <= prompt.report().size().bytes());
    }
}

#[test]
fn a_count_that_leaves_out_the_prompt_is_not_believed() {
    let host = Host::new("{}");
    let mut turn = host.ask(&prose(1, 3000));
    host.prepare(&mut turn);
    let reply = Message::assistant("Noted.").with_usage(turnkeep::Usage::new(0, 3));
    block_on(turn.append(reply)).unwrap();
    block_on(turn.append(Message::user("And?"))).unwrap();
    assert!(host.prepare(&mut turn).report().size().context().total() > 2000);
}

#[test]
fn text_in_a_block_of_an_unknown_type_is_cut_like_any_other() {
    let host = Host::new("{}").window(16_000);
    let mut turn = host.ask("Read it.");
    let call = turnkeep::Block::tool_call("c1", "read", serde_json::json!({}));
    let resource = turnkeep::Block::text(prose(1, 40_000)).with_field("type", "resource");
    block_on(turn.append(Message::assistant_blocks([call]))).unwrap();
    block_on(turn.append(Message::tool_result("c1", "read", "").with_blocks([resource]))).unwrap();
    let prompt = host.prepare(&mut turn);
    assert_eq!((prompt.report().cuts().is_empty(), turn.compactions().len()), (false, 0));
}
