//! rig's own tool loop and clients, against a scripted server on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rig_agent::agent::{AgentHook, HookContext, InvalidToolCallAction, InvalidToolCallContext};
use rig_agent::completion::PromptError;
use rig_agent::tool::{DynamicTool, ToolOutput};
use rig_agent::{Agent, AgentBuilder};
use rig_core::DynModel;
use rig_core::message::ToolName;
use rig_core::operation::Completion;
use rig_core::providers::anthropic::AnthropicConfig;
use rig_core::providers::openai::{
    OpenAIConfig,
    wire::{LLAMACPP, OPENROUTER},
};
use serde_json::{Value, json};
use turnkeep::{Api, Extractive, Memory, Message, Model, Role, SessionKey, Sessions, Summarizer};
use turnkeep_rig_example::{Keeper, Result, summarizer};
use turnkeep_testkit::model_server::serve;

const WINDOW: u64 = 4096;

fn page(number: usize, lines: usize) -> String {
    format!("Page {number} begins. {}", "The tide was high at the harbour that day. ".repeat(lines))
}

/// Returns an agent with a tool that reads the next page, and the number of pages that it has read.
fn reader(model: impl Into<DynModel<Completion>>, lines: usize) -> (Agent, Arc<AtomicUsize>) {
    let reads = Arc::new(AtomicUsize::new(0));
    let counter = reads.clone();
    let name = ToolName::new("read").unwrap();
    let tool = DynamicTool::new(name, "Reads a page.", json!({"type": "object"}), move |_| {
        let number = counter.fetch_add(1, Ordering::Relaxed) + 1;
        Box::pin(async move { Ok(ToolOutput::text(page(number, lines))) })
    });
    let agent = AgentBuilder::new(model).preamble("Be brief.").max_tokens(256);
    (agent.default_max_turns(10).dynamic_tool(tool).build(), reads)
}

fn local(url: &str) -> DynModel<Completion> {
    OpenAIConfig::with_key(&LLAMACPP, "").with_base_url(url).client().chat("small").into()
}

fn small() -> Model {
    Model::new(Api::OpenAiChat, "small", WINDOW).with_provider("llamacpp")
}

fn chat_reply(message: Value, finish: &str) -> (u16, Value) {
    let choice = json!({"index": 0, "message": message, "finish_reason": finish});
    let usage = json!({"prompt_tokens": 1, "completion_tokens": 7, "total_tokens": 8});
    (200, json!({"id": "r", "model": "small", "choices": [choice], "usage": usage}))
}

fn says(text: &str) -> (u16, Value) {
    chat_reply(json!({"role": "assistant", "content": text}), "stop")
}

fn calls(numbers: impl IntoIterator<Item = usize>) -> (u16, Value) {
    calls_with(numbers, json!({}))
}

fn calls_with(numbers: impl IntoIterator<Item = usize>, arguments: Value) -> (u16, Value) {
    let function = json!({"name": "read", "arguments": arguments.to_string()});
    let call =
        |number| json!({"id": format!("c{number}"), "type": "function", "function": function});
    let calls: Vec<_> = numbers.into_iter().map(call).collect();
    chat_reply(json!({"role": "assistant", "tool_calls": calls}), "tool_calls")
}

/// What one turn left behind.
struct Ran {
    answer: Result<String>,
    stored: Vec<Message>,
}

impl Ran {
    /// Returns the stored messages, each as its call ids or its text.
    fn outline(&self) -> Vec<String> {
        let line = |message: &Message| match message.tool_call_id() {
            Some(id) => format!("{id} answered"),
            None => {
                message.tool_calls().fold(message.text().into_owned(), |it, call| it + call.id())
            }
        };
        self.stored.iter().map(line).collect()
    }
}

async fn run(agent: &Agent, model: Model, summarizer: impl Summarizer + 'static) -> Ran {
    let sessions = Sessions::builder(Memory::new()).summarizer(summarizer).build().unwrap();
    let key = SessionKey::new("rig");
    let mut keeper = Keeper::new(sessions.begin_key(&key).await.unwrap(), model);
    let answer = keeper.run(agent, "Read.".into()).await.map(|response| response.output());
    let report = keeper.finish().await.unwrap();
    let page = sessions.reader(report.key()).await.unwrap().unwrap().tail(100).await.unwrap();
    let messages = page.items().iter().map(|item| item.message().clone());
    Ran { answer, stored: messages.filter(|it| it.role() != Role::CompactionSummary).collect() }
}

#[tokio::test]
async fn a_tool_loop_is_compacted_between_two_calls_and_each_message_is_stored_once() {
    // The bulk is in the calls, since long results would be cut and need no summary.
    let script = (1..=8).map(|it| calls_with([it], json!({"notes": page(0, 60)})));
    let (url, requests) = serve(script.chain([says("Done.")]).collect());
    let (summary_url, _summary_requests) = serve(vec![says("The tide ran high on each page."); 20]);
    let (agent, _) = reader(local(&url), 2);
    let ran = run(&agent, small(), summarizer(local(&summary_url))).await;

    let bodies: Vec<_> = requests.try_iter().map(|request| request.body).collect();
    let cut = bodies.iter().position(|body| body.contains("The tide ran high on each page."));
    let cut = cut.unwrap_or_else(|| panic!("no request has the summary: {:?}", ran.answer));
    assert!(bodies[cut - 1].contains("Page 1 begins") && !bodies[cut].contains("Page 1 begins"));
    assert!(bodies[cut].contains(&page(cut, 2)) && bodies[cut].contains("Be brief."));

    let steps = (1..=8).flat_map(|it| [format!("c{it}"), format!("c{it} answered")]);
    let expected: Vec<_> =
        ["Read.".into()].into_iter().chain(steps).chain(["Done.".into()]).collect();
    assert_eq!(ran.outline(), expected);
    let outputs: Vec<_> = ran.stored.iter().filter_map(|it| Some(it.usage()?.output())).collect();
    assert_eq!(outputs, [7; 9]);
    assert_eq!(ran.answer.unwrap(), "Done.");
}

#[tokio::test]
async fn the_newest_results_are_cut_in_the_request_and_stored_whole() {
    let (url, requests) = serve(vec![calls([1, 2]), says("Done.")]);
    let ran = run(&reader(local(&url), 2000).0, small(), Extractive).await;

    let body = requests.try_iter().last().unwrap().body;
    assert!(body.contains("Page 2 begins") && body.len() < 4 * WINDOW as usize, "{body}");
    assert_eq!(ran.outline(), ["Read.", "c1c2", "c1 answered", "c2 answered", "Done."]);
    assert_eq!(ran.stored[3].text(), page(2, 2000));
}

#[tokio::test]
async fn a_retry_after_an_overflow_runs_no_tool_again() {
    let overflow = json!({"error": {"code": "context_length_exceeded", "message": "Too long."}});
    let script = (1..=4).map(|it| calls([it])).chain([(400, overflow), says("Done.")]);
    let (url, requests) = serve(script.collect());
    let (agent, reads) = reader(local(&url), 50);
    let ran = run(&agent, small(), Extractive).await;

    let sizes: Vec<_> = requests.try_iter().map(|request| request.body.len()).collect();
    assert!(sizes.len() == 6 && sizes[5] < sizes[4], "{sizes:?} {:?}", ran.answer);
    assert_eq!((reads.load(Ordering::Relaxed), ran.stored.len()), (4, 10));
    assert_eq!(ran.outline()[7..], ["c4", "c4 answered", "Done."]);
}

#[tokio::test]
async fn a_run_that_fails_keeps_its_steps() {
    let refusal = (401, json!({"error": {"message": "Invalid API key"}}));
    let (url, _requests) = serve(vec![calls([1]), refusal]);
    let ran = run(&reader(local(&url), 1).0, small(), Extractive).await;

    assert_eq!(ran.outline(), ["Read.", "c1", "c1 answered"]);
    let error = ran.answer.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(turnkeep::Error::Provider { .. })), "{error}");
}

#[tokio::test]
async fn retries_share_the_limit_on_model_calls() {
    let mut script: Vec<_> = (1..=12).map(|it| calls([it])).collect();
    script.insert(5, (503, json!({"error": {"message": "Overloaded"}})));
    let (url, _requests) = serve(script);
    let ran = run(&reader(local(&url), 1).0, small(), Extractive).await;

    assert_eq!(ran.outline()[19..], ["c10", "c10 answered"]);
    let error = ran.answer.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(PromptError::MaxTurns { .. })), "{error}");
}

#[tokio::test]
async fn a_call_is_stored_before_its_tool_runs() {
    let sessions = Sessions::builder(Memory::new()).summarizer(Extractive).build().unwrap();
    let turn = sessions.begin_key(&SessionKey::new("rig")).await.unwrap();
    let (observer, key) = (sessions.clone(), turn.key().clone());
    let name = ToolName::new("read").unwrap();
    let tool = DynamicTool::new(name, "Counts messages.", json!({"type": "object"}), move |_| {
        let (sessions, key) = (observer.clone(), key.clone());
        Box::pin(async move {
            let page = sessions.reader(&key).await.unwrap().unwrap().tail(9).await.unwrap();
            Ok(ToolOutput::text(format!("{} stored", page.items().len())))
        })
    });
    let (url, requests) = serve(vec![calls([1]), says("Done.")]);
    let agent = AgentBuilder::new(local(&url)).default_max_turns(2).dynamic_tool(tool).build();
    Keeper::new(turn, small()).run(&agent, "Read.".into()).await.unwrap();

    assert!(requests.try_iter().last().unwrap().body.contains("2 stored"));
}

#[tokio::test]
async fn a_call_that_another_hook_skips_is_stored_once() {
    struct Skip;
    impl AgentHook for Skip {
        async fn on_invalid_tool_call(
            &self,
            _: &HookContext,
            _: &InvalidToolCallContext,
        ) -> Option<InvalidToolCallAction> {
            Some(InvalidToolCallAction::skip("No such tool."))
        }
    }
    let (url, _requests) = serve(vec![calls([1]), says("Done.")]);
    let agent = AgentBuilder::new(local(&url)).default_max_turns(2).add_hook(Skip).build();
    let ran = run(&agent, small(), Extractive).await;

    assert_eq!(ran.outline(), ["Read.", "c1", "c1 answered", "Done."]);
}

#[tokio::test]
async fn a_prompt_that_cannot_fit_is_not_sent() {
    let (url, requests) = serve(vec![says("Done.")]);
    let agent = AgentBuilder::new(local(&url)).preamble(page(1, 2000)).build();
    let ran = run(&agent, small(), Extractive).await;

    assert_eq!(requests.try_iter().count(), 0);
    assert_eq!(ran.outline(), ["Read."]);
    let error = ran.answer.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(turnkeep::Error::Compaction { .. })), "{error}");
}

#[tokio::test]
async fn anthropic_is_sent_its_reasoning_back() {
    let content = json!([
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "redacted_thinking", "data": "ZW5j"},
        {"type": "tool_use", "id": "c1", "name": "read", "input": {}},
    ]);
    let reply = |content: &Value, stop: &str| {
        let usage = json!({"input_tokens": 600, "output_tokens": 7});
        let body = json!({"type": "message", "id": "r", "role": "assistant", "model": "claude",
            "content": content, "stop_reason": stop, "usage": usage});
        (200, body)
    };
    let done = json!([{"type": "text", "text": "Done."}]);
    let (url, requests) = serve(vec![reply(&content, "tool_use"), reply(&done, "end_turn")]);
    let model = Model::new(Api::AnthropicMessages, "claude-sonnet-4-5", 200_000);
    let client = AnthropicConfig::new("key").with_base_url(&url).client();
    run(&reader(client.completion(model.id()), 1).0, model, Extractive).await.answer.unwrap();

    let body: Value = serde_json::from_str(&requests.try_iter().last().unwrap().body).unwrap();
    assert_eq!(body["messages"][1]["content"], content);
}

#[tokio::test]
async fn responses_is_sent_its_encrypted_reasoning_and_item_ids_back() {
    let output = json!([
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "ZW5j"},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read", "arguments": "{}"},
    ]);
    let done = json!([{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed",
        "content": [{"type": "output_text", "text": "Done.", "annotations": []}]}]);
    let reply = |output: &Value| {
        (200, json!({"id": "r", "object": "response", "status": "completed", "output": output}))
    };
    let (url, requests) = serve(vec![reply(&output), reply(&done)]);
    let model = Model::new(Api::OpenAiResponses, "gpt-5", 200_000);
    let client = OpenAIConfig::new("key").with_base_url(&url).client();
    run(&reader(client.responses(model.id()), 1).0, model, Extractive).await.answer.unwrap();

    let body: Value = serde_json::from_str(&requests.try_iter().last().unwrap().body).unwrap();
    let [.., reasoning, call, result] = body["input"].as_array().unwrap().as_slice() else {
        panic!("{body}")
    };
    assert_eq!((json!([reasoning, call]), &result["call_id"]), (output, &json!("c1")));
}

#[tokio::test]
async fn openrouter_is_sent_its_encrypted_reasoning_back() {
    let details =
        json!([{"type": "reasoning.encrypted", "id": "rs_1", "data": "ZW5j", "index": 0}]);
    let mut reply = calls([1]);
    reply.1["choices"][0]["message"]["reasoning_details"] = details.clone();
    let (url, requests) = serve(vec![reply, says("Done.")]);
    let model = Model::new(Api::OpenAiChat, "openai/gpt-5", 200_000).with_provider("openrouter");
    let client = OpenAIConfig::with_key(&OPENROUTER, "key").with_base_url(&url).client();
    run(&reader(client.chat(model.id()), 1).0, model, Extractive).await.answer.unwrap();

    let body: Value = serde_json::from_str(&requests.try_iter().last().unwrap().body).unwrap();
    assert_eq!(body["messages"][2]["reasoning_details"], details, "{body}");
}
