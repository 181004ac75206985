//! A real model server with a window of 2,048 tokens. Its model is tiny and slow, so these tests
//! ask for short replies and judge none of them.

use std::path::Path;
use std::time::SystemTime;

use futures_lite::future::block_on;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use turnkeep::{
    Api, Block, Files, Inbound, Memory, Message, Model, Request, SessionKey, Sessions, Step, Tool,
    Turn,
};
use turnkeep_testkit::skip;

use crate::chat::chat;
use crate::programs::stdout_of;
use crate::replayed::{count_of, entries_of};

/// The server caches one prompt, so its tests take turns.
fn server() -> Option<(String, MutexGuard<'static, ()>)> {
    static IN_USE: Mutex<()> = Mutex::new(());
    let url = skip::unless_set("TURNKEEP_LLM_URL")?;
    Some((url.trim_end_matches('/').trim_end_matches("/v1").to_owned(), IN_USE.lock()))
}

/// Each line is a message of about 400 tokens.
fn diary(days: std::ops::Range<u32>) -> String {
    let entry = |day| {
        let row = |row| format!("On day {day} I weeded row {row} and watered the young plants. ");
        (1..=22).map(row).collect::<String>() + "Reply with one word.\n"
    };
    days.map(entry).collect()
}

fn talk(url: &str, state: &Path, window: &str, input: &str) -> String {
    stdout_of(chat(url, state, input).args(["--window", window, "--max-tokens", "32"]))
}

fn stored(state: &Path) -> Vec<Value> {
    let sessions = Sessions::builder(Files::open(state).unwrap()).build().unwrap();
    let reader = block_on(sessions.reader(&SessionKey::new("agent:main:main"))).unwrap().unwrap();
    entries_of(Path::new(&reader.transcript()))
}

#[test]
fn chat_goes_past_the_window_and_across_a_restart() {
    let Some((url, _in_use)) = server() else { return };
    let state = tempfile::tempdir().unwrap();
    let output = talk(&url, state.path(), "2048", &diary(1..4))
        + &talk(&format!("{url}/v1"), state.path(), "2048", &diary(4..7));
    assert!(output.contains("[compacted from") && !output.contains("too long"), "{output}");
    assert_eq!(count_of(&stored(state.path()), "assistant"), 6);
}

#[test]
fn chat_recovers_from_the_servers_overflow_error() {
    let Some((url, _in_use)) = server() else { return };
    let state = tempfile::tempdir().unwrap();
    let output = talk(&url, state.path(), "32000", &(diary(1..7) + "/status\n"));
    for expected in ["found the prompt too long", "overflow", " of 2048 tokens"] {
        assert!(output.contains(expected), "{output}");
    }
    assert_eq!(count_of(&stored(state.path()), "assistant"), 6);
}

/// The model is too small to think of a call, but it can copy one.
const CALL_THE_CLOCK: &str = r#"Write <tool_call>, a new line, {"name": "clock", "arguments": {}}, a new line, and </tool_call>"#;

#[test]
fn chat_streams_a_tool_turn_on_three_apis() {
    let Some((url, _in_use)) = server() else { return };
    for api in [Api::OpenAiChat, Api::OpenAiResponses, Api::AnthropicMessages] {
        let state = tempfile::tempdir().unwrap();
        let arguments = ["--api", api.as_str(), "--window", "2048", "--max-tokens", "32"];
        let output = stdout_of(chat(&url, state.path(), CALL_THE_CLOCK).args(arguments));
        let entries = stored(state.path());
        assert!(output.contains("[called clock]"), "{api}: {output}");
        assert!(
            count_of(&entries, "toolResult") > 0 && count_of(&entries, "assistant") > 1,
            "{api}"
        );
    }
}

#[test]
fn three_apis_take_our_bodies_and_reuse_their_prefix() {
    let Some((url, _in_use)) = server() else { return };
    let routes = [
        (Api::OpenAiChat, "chat/completions"),
        (Api::OpenAiResponses, "responses"),
        (Api::AnthropicMessages, "messages"),
    ];
    for (api, route) in routes {
        let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
        let request = Request::new(Model::new(api, "smollm2", 2048).with_provider("llama.cpp"))
            .with_system(format!("You keep a garden's records, and speak {api}."))
            .with_tools([Tool::new("read", "Reads a file.", schema)])
            .with_max_output_tokens(4);
        let sessions = Sessions::builder(Memory::new()).build().unwrap();
        let mut turn = block_on(sessions.begin(&Inbound::without_peer("test"))).unwrap();
        let call = Block::tool_call("call_1", "read", json!({"path": "plan.md"}));
        for message in [
            Message::user("What grows in March?"),
            Message::assistant_blocks([Block::text("I will look."), call]),
            Message::tool_result("call_1", "read", "March: peas and mint."),
        ] {
            block_on(turn.append(message)).unwrap();
        }

        let url = format!("{url}/v1/{route}");
        let first = ask(&url, &mut turn, &request).usage().unwrap();
        block_on(turn.append(Message::user("And in April?"))).unwrap();
        let second = ask(&url, &mut turn, &request).usage().unwrap();
        assert!(first.prompt() > 50, "{api}: {first:?}");
        assert!(second.cache_read() >= first.prompt(), "{api}: {first:?}, then {second:?}");
    }
}

fn ask(url: &str, turn: &mut Turn, request: &Request) -> Message {
    let Step::Send(prompt) = block_on(turn.prepare(request)).unwrap() else { panic!("no prompt") };
    let body = serde_json::to_vec(&prompt.body()).unwrap();
    let mut response = ureq::post(url).content_type("application/json").send(body).unwrap();
    let reply = response.body_mut().read_to_vec().unwrap();
    let reply = prompt.model().read_reply(&reply, SystemTime::now()).unwrap();
    block_on(turn.append(reply.clone())).unwrap();
    reply
}
