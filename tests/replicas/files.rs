//! The gateway on one machine: on SQLite, or without that feature on files.

use serde_json::json;
use turnkeep_testkit::model_server::serve;
use ureq::Error::StatusCode;

use crate::process::start_gateway;

#[test]
fn a_conversation_survives_a_killed_gateway_and_repeats_are_stored_once() {
    let folder = tempfile::tempdir().unwrap();
    let settings = [("GATEWAY_STATE", folder.path().to_str().unwrap())];
    let (process, client) = start_gateway(&settings);
    assert_eq!(client.say("ada", "1", "Good morning"), "[echo] Good morning");
    assert_eq!(client.say("ada", "2", "NO_REPLY"), "");
    drop(process);

    let (_process, client) = start_gateway(&settings);
    assert_eq!(client.say("ada", "1", "Good morning"), "[echo] Good morning");
    assert_eq!(client.say("ada", "2", "NO_REPLY"), "");
    assert_eq!(client.say("ada", "3", "Bye NO_REPLY"), "[echo] Bye");
    assert_eq!(
        client.history("ada"),
        ["Good morning", "[echo] Good morning", "NO_REPLY", "Bye NO_REPLY", "[echo] Bye"]
    );
    let status = client.get("/status", &[("user", "ada")]).unwrap();
    assert_eq!((&status["model"], &status["compactions"]), (&json!("echo"), &json!(0)));

    assert!(matches!(client.post("ada", "", "No id"), Err(StatusCode(400))));
    let bad_cursor = client.get("/history", &[("user", "ada"), ("before", "?")]);
    assert!(matches!(bad_cursor, Err(StatusCode(400))));
}

#[test]
fn users_stay_apart_whatever_their_ids() {
    let folder = tempfile::tempdir().unwrap();
    let (_process, client) = start_gateway(&[("GATEWAY_STATE", folder.path().to_str().unwrap())]);
    let long = "é".repeat(512);
    let users = [
        "ada",
        "Ada",
        "ada ",
        " ada",
        "ada\n",
        "ada\0",
        "ada:thread:1",
        "unknown",
        "",
        " ",
        "main",
        "../ada",
        "a&b=c%20",
        "ądä 🦀",
        &long,
    ];
    for (number, user) in users.iter().enumerate() {
        let before = client.get("/history", &[("user", user)]);
        assert!(matches!(before, Err(StatusCode(404))), "{user:?} is shown {before:?}");
        client.say(user, "1", &number.to_string());
    }
    for (number, user) in users.iter().enumerate() {
        assert_eq!(client.history(user), [number.to_string(), format!("[echo] {number}")]);
    }
}

#[test]
fn a_message_whose_model_call_failed_is_answered_when_it_is_sent_again() {
    let piece = |text| json!({"choices": [{"delta": {"content": text}}]});
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 900, "completion_tokens": 2}});
    let whole = [piece("Hello "), piece("Ada"), end, usage].map(|it| format!("data: {it}\n\n"));
    let (model_url, _requests) = serve(vec![
        (401, json!({"error": {"message": "Incorrect API key"}}).to_string()),
        (200, format!("data: {}\n\n", piece("Cut sh"))),
        (200, whole.concat() + "data: [DONE]\n\n"),
    ]);
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().to_str().unwrap();
    let (_process, client) =
        start_gateway(&[("GATEWAY_STATE", state), ("MODEL_URL", &model_url), ("NO_PROXY", "*")]);

    let refusal = client.post("ada", "1", "Hi").unwrap().reply().unwrap_err();
    assert!(refusal.contains("Incorrect API key"), "{refusal}");
    assert_eq!(client.say("ada", "1", "Hi"), "Hello Ada");
    assert_eq!(client.history("ada"), ["Hi", "Hello Ada"]);
    let status = client.get("/status", &[("user", "ada")]).unwrap();
    assert!(status["contextTokens"].as_u64().unwrap() >= 900, "{status}");
}

/// One test's prompts would push another's out of the server's cache.
static MODEL_SERVER: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

#[test]
fn the_gateway_streams_a_tool_turn_from_a_real_model_on_three_apis() {
    let Some(url) = turnkeep_testkit::skip::unless_set("TURNKEEP_LLM_URL") else { return };
    let _alone = MODEL_SERVER.lock();
    // The model is too small to think of a call, but it can copy one.
    let question = r#"Write <tool_call>, a new line, {"name": "clock", "arguments": {}}, a new line, and </tool_call>"#;
    for api in ["openai-completions", "openai-responses", "anthropic-messages"] {
        let folder = tempfile::tempdir().unwrap();
        let (_gateway, client) = start_gateway(&[
            ("GATEWAY_STATE", folder.path().to_str().unwrap()),
            ("MODEL_URL", &url),
            ("MODEL_API", api),
            ("MODEL_WINDOW", "2048"),
            ("NO_PROXY", "*"),
        ]);
        let events = client.post("ada", "1", question).unwrap().text();
        let expected = ["event: tool\ndata: {\"name\":\"clock\"}", "event: text", "event: done"];
        assert!(expected.iter().all(|event| events.contains(event)), "{api}: {events}");
    }
}

#[test]
fn the_gateway_has_a_real_model_summarise_from_its_cache_in_the_background() {
    let Some(url) = turnkeep_testkit::skip::unless_set("TURNKEEP_LLM_URL") else { return };
    let _alone = MODEL_SERVER.lock();
    let folder = tempfile::tempdir().unwrap();
    let (_gateway, client) = start_gateway(&[
        ("GATEWAY_STATE", folder.path().to_str().unwrap()),
        ("MODEL_URL", &url),
        ("MODEL_WINDOW", "2048"),
        ("NO_PROXY", "*"),
    ]);
    let status = || client.get("/status", &[("user", "ada")]).unwrap();
    let context_tokens = || status()["contextTokens"].as_u64().unwrap();
    client.say("ada", "1", "Say hello.");
    // Sentences of six tokens, up to a little over four fifths of the threshold.
    let peas = "The peas need water today. ".repeat((1260 - context_tokens() as usize) / 6);
    client.say("ada", "2", &(peas + "\nWhat is the capital of France?"));
    let tokens = context_tokens();
    let billed = (0..1200).find_map(|_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        status()["usage"].get("summaries").cloned()
    });
    assert!(
        billed.as_ref().unwrap()["cached"].as_u64().unwrap() > tokens / 2,
        "{billed:?} of {tokens}"
    );
    assert_eq!(status()["compactions"], 0);
}
