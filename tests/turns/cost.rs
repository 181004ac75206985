//! Cost-aware pruning: when a pass runs, what it masks, and how the model gets it back.

use std::time::Duration;

use serde_json::{Value, json};
use turnkeep::context::{CutReason, EngineSettings, PrefixChange};
use turnkeep::providers::Quirk;
use turnkeep::{Api, Block, Config, Message, Model, Prompt, Request, Role, Turn};

use crate::harness::*;

const PASS: Option<PrefixChange> = Some(PrefixChange::Cut(CutReason::Cleared));

fn cost_host(mut settings: Value) -> Host {
    settings["mode"] = json!("cost");
    Host::new(&json!({"agents": {"defaults": {"contextPruning": settings}}}).to_string())
}

fn write_call(number: usize, tool: &str) -> Block {
    let arguments = json!({"path": format!("{number}.md"), "text": prose(number, 300)});
    Block::tool_call(&format!("c{number}"), tool, arguments)
}

/// Runs one step of a tool loop, half a minute after the last, and returns the prompt that follows it.
fn step(host: &Host, turn: &mut Turn, blocks: Vec<Block>) -> Prompt {
    host.clock.advance(Duration::from_secs(30));
    let reply = Message::assistant_blocks(blocks);
    block_on(turn.append(reply.clone())).unwrap();
    for call in reply.tool_calls() {
        let text = format!("result of {} {}", call.id(), prose(0, 600));
        block_on(turn.append(Message::tool_result(call.id(), call.name(), text))).unwrap();
    }
    host.prepare(turn)
}

fn run_loop(
    host: &Host,
    steps: usize,
    blocks: impl Fn(usize) -> Vec<Block>,
) -> (Turn, Vec<Prompt>) {
    let mut turn = host.begin();
    block_on(turn.append(Message::user("Write the files."))).unwrap();
    host.prepare(&mut turn);
    let prompts = (0..steps).map(|number| step(host, &mut turn, blocks(number))).collect();
    (turn, prompts)
}

fn writes(number: usize) -> Vec<Block> {
    vec![write_call(number, "write")]
}

fn passes(prompts: &[Prompt]) -> Vec<usize> {
    (0..prompts.len()).filter(|&at| prompts[at].report().prefix_change() == PASS).collect()
}

fn whole_results(prompt: &Prompt) -> usize {
    prompt.messages().filter(|message| message.text().starts_with("result of")).count()
}

fn recall(turn: &mut Turn, tool: &str, arguments: Value) -> Option<String> {
    let reply = Message::assistant_blocks([Block::tool_call("r1", tool, arguments)]);
    let result = block_on(turn.run_engine_tool(reply.tool_calls().next().unwrap())).unwrap();
    result.map(|result| result.text().into_owned())
}

fn named_id(placeholder: &str) -> &str {
    placeholder.strip_prefix("[recall_expand ").unwrap().strip_suffix(']').unwrap()
}

#[test]
fn a_busy_loop_is_pruned_in_a_few_batches_and_holds_still_between_them() {
    let (_turn, prompts) = run_loop(&cost_host(json!({})), 95, writes);
    // A pass rewrites ten steps at 11.5 times the price of a read, which the rent reaches in about 15
    // steps. The first waits until that is a twentieth of the bill.
    let passes = passes(&prompts);
    assert!(passes.len() == 4 && (45..55).contains(&passes[0]), "{passes:?}");
    assert!(passes.windows(2).all(|pair| (14..18).contains(&(pair[1] - pair[0]))), "{passes:?}");
    for (at, prompt) in prompts.iter().enumerate() {
        match passes.contains(&at) {
            true => assert_eq!(whole_results(prompt), 10),
            false => assert_eq!(prompt.report().prefix_change(), None),
        }
    }
}

#[test]
fn a_cheaper_cache_write_brings_passes_sooner() {
    let (_turn, prompts) = run_loop(&cost_host(json!({"cachePriceRatio": 2})), 30, writes);
    assert!(passes(&prompts).len() >= 2, "{:?}", passes(&prompts));
}

#[test]
fn the_default_engine_reads_back_what_each_placeholder_names() {
    let host = cost_host(json!({}));
    let tools = host.sessions.engine_tools();
    assert!(tools.iter().map(|tool| tool.name()).eq(["recall_search", "recall_expand"]));
    let (mut turn, _) = run_loop(&host, 12, writes);
    host.clock.advance(HOUR);
    let prompt = host.prepare(&mut turn);
    let sent = Vec::from_iter(prompt.messages());

    let result = sent[2].text();
    let original = recall(&mut turn, "recall_expand", json!({"id": named_id(&result)})).unwrap();
    assert!(original.contains(&format!("result of c0 {}", prose(0, 600))));

    let arguments: Value =
        serde_json::from_str(sent[1].tool_calls().next().unwrap().arguments()).unwrap();
    assert_eq!(arguments["path"], "0.md");
    let id = named_id(arguments["text"].as_str().unwrap());
    assert!(
        recall(&mut turn, "recall_expand", json!({"id": id})).unwrap().contains(&prose(0, 300))
    );
}

#[test]
fn the_recall_tools_are_the_hosts_own_until_it_asks_for_them() {
    let mut host = Host::new("{}");
    host.say("The gate code is walrus.");
    let query = json!({"query": "What is the gate code?"});
    assert_eq!(recall(&mut host.begin(), "recall_search", query.clone()), None);

    host.reconfigure(Config::default().with_engines(EngineSettings::default().with_recall_tools()));
    assert!(recall(&mut host.begin(), "recall_search", query).unwrap().contains("walrus"));
}

#[test]
fn a_cold_cache_is_pruned_at_once_and_the_masks_outlive_a_restart() {
    let mut host = cost_host(json!({}));
    let (turn, prompts) = run_loop(&host, 12, writes);
    assert_eq!(whole_results(&prompts[11]), 12);
    crate::pruning::answer(turn);

    host.clock.advance(6 * MINUTE);
    let pruned = host.say("Go on.").0;
    assert_eq!(whole_results(&pruned), 10);
    host.restart();
    let next = host.say("And on.").0;
    assert_eq!((whole_results(&next), next.report().prefix_change()), (10, None));
}

#[test]
fn a_changed_system_prompt_counts_as_a_cold_cache() {
    let mut host = cost_host(json!({}));
    let (mut turn, _) = run_loop(&host, 12, writes);
    host.request = host.request.clone().with_system("Be brief.");
    assert_eq!(whole_results(&host.prepare(&mut turn)), 10);
}

#[test]
fn the_rent_runs_on_across_turns_and_processes() {
    let expected = passes(&run_loop(&cost_host(json!({})), 62, writes).1);
    let mut host = cost_host(json!({}));
    block_on(run_loop(&host, 20, writes).0.finish()).unwrap();
    host.restart();
    let mut turn = host.begin();
    let prompts = Vec::from_iter((20..62).map(|number| step(&host, &mut turn, writes(number))));
    assert_eq!([passes(&prompts)[0] + 20], *expected);
}

#[test]
fn results_that_the_model_has_not_seen_stay_however_many_they_are() {
    let host = cost_host(json!({}));
    let (mut turn, _) = run_loop(&host, 1, |_| (0..25).flat_map(writes).collect());
    host.clock.advance(HOUR);
    assert_eq!(whole_results(&host.prepare(&mut turn)), 25);
}

#[test]
fn denied_tools_signed_calls_and_start_up_reads_stay_whole() {
    let host = cost_host(json!({"tools": {"deny": ["memory_*"]}}));
    let mut turn = host.begin();
    step(&host, &mut turn, writes(0));
    block_on(turn.append(Message::user("Write the files."))).unwrap();
    step(&host, &mut turn, vec![write_call(1, "memory_put")]);
    step(&host, &mut turn, vec![write_call(2, "write").with_field("thoughtSignature", "c2ln")]);
    (3..14).for_each(|number| drop(step(&host, &mut turn, writes(number))));
    host.clock.advance(HOUR);

    let prompt = host.prepare(&mut turn);
    let masked =
        prompt.messages().filter(|message| format!("{message:?}").contains("recall_expand"));
    let masked = masked.map(|message| match message.role() {
        Role::ToolResult => format!("result {}", message.tool_call_id().unwrap()),
        _ => format!("call {}", message.tool_calls().next().unwrap().id()),
    });
    assert_eq!(Vec::from_iter(masked), ["result c2", "call c3", "result c3"]);
}

#[test]
fn reasoning_that_a_pass_would_void_puts_the_pass_off() {
    let first_pass = |is_bound| {
        let mut host = cost_host(json!({}));
        let model =
            Model::new(Api::AnthropicMessages, "claude-sonnet-4-6", 200_000).with_reasoning(true);
        host.request = Request::new(model.with_quirk(Quirk::PrefixBoundReasoning, is_bound));
        let thought = Block::thinking(prose(0, 20), Some("c2lnbmF0dXJl"));
        passes(&run_loop(&host, 110, |number| vec![thought.clone(), write_call(number, "write")]).1)
            [0]
    };
    assert!(first_pass(true) > first_pass(false) + 3);
}

#[test]
fn nothing_is_masked_for_a_fallback_model() {
    let mut host = cost_host(json!({}));
    let (mut turn, _) = run_loop(&host, 14, writes);
    host.request = request(150_000).with_stand_in(true);
    assert_eq!(whole_results(&host.prepare(&mut turn)), 14);
}
