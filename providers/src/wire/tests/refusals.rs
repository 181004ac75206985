//! The checker must itself be able to fail.

use super::*;

/// Each case puts one value into a sound body, and names the complaint that must follow.
fn refuses(model: &Model, cases: &[(&str, Value, &str)]) {
    let sound = body(model, &short_history());
    assert_eq!(check(model, &sound), Ok(()));
    for (place, value, complaint) in cases {
        let mut broken = sound.clone();
        let (parent, key) = place.rsplit_once('/').unwrap();
        match broken.pointer_mut(parent).unwrap() {
            Value::Array(list) if key == "-" => list.push(value.clone()),
            Value::Array(list) => list[key.parse::<usize>().unwrap()] = value.clone(),
            object => object[key] = value.clone(),
        }
        let verdict = check(model, &broken);
        assert!(verdict.as_ref().is_err_and(|why| why.contains(complaint)), "{place}: {verdict:?}");
    }
}

#[test]
fn the_checker_refuses_bad_anthropic_bodies() {
    let text = json!({"type": "text", "text": "x"});
    let call = json!({"type": "tool_use", "id": "abcdefghi", "name": "read", "input": {}});
    let image =
        |data: &str| json!({"type": "image", "source": {"media_type": "image/png", "data": data}});
    refuses(
        &usual_model(Api::AnthropicMessages),
        &[
            ("/messages", json!([]), "must be first"),
            ("/messages/-", json!({"role": "assistant", "content": "x"}), "must be last"),
            ("/messages/2/content/0", text.clone(), "unanswered"),
            ("/messages/2/content/0/tool_use_id", json!("other"), "answers no"),
            ("/messages/1/content/-", call, "used twice"),
            ("/messages/1/content/1/id", json!("a|b"), "bad call id"),
            ("/messages/1/content/1/input", json!("{}"), "not an object"),
            ("/messages/0/content/0/text", json!(" "), "blank text"),
            ("/messages/0/content", json!([]), "empty content"),
            ("/messages/2/content/0/content", json!([]), "empty error result"),
            ("/messages/1/content/0", json!({"type": "thinking", "thinking": "x"}), "unsigned"),
            ("/messages/1/content/-", json!({"type": "thinking", "signature": "x"}), "misplaced"),
            ("/messages/1/content/0", json!({"type": "web_search_tool_result"}), "has no call"),
            ("/messages/1/content/0/citations", json!([{"document_index": 0}]), "document index"),
            ("/thinking", json!({"type": "enabled"}), "does not start with thinking"),
            ("/messages/0/content/1/source/media_type", json!("image/bmp"), "unsupported image"),
            (
                "/messages/0/content/1",
                image(&(PNG.to_owned() + &"A".repeat(10_000_000))),
                "too large",
            ),
            ("/messages/0/content/1", image("iVBORw0KGgoAAAANSUhEUgAAIygAAAAB"), "over 8000"),
            (
                "/messages/0/content",
                json!(vec![image("iVBORw0KGgoAAAANSUhEUgAAC7gAAAAB"); 21]),
                "over 2000",
            ),
            ("/messages/0/content/0/cache_control", json!({}), "four cache marks"),
        ],
    );
}

#[test]
fn the_checker_refuses_bad_chat_bodies() {
    let (gpt, user) = (usual_model(Api::OpenAiChat), json!({"role": "user", "content": "x"}));
    refuses(
        &gpt,
        &[
            ("/messages/3", user.clone(), "unanswered"),
            (
                "/messages/-",
                json!({"role": "tool", "tool_call_id": "x", "content": "x"}),
                "answers no",
            ),
            ("/messages/2/tool_calls/0/id", json!("x".repeat(41)), "bad call id"),
            ("/messages/2/tool_calls", json!([]), "empty or misplaced tool_calls"),
            ("/messages/2/tool_calls/0/function/arguments", json!("{"), "not an object"),
            ("/messages/3/content", json!([{"type": "image_url"}]), "misplaced block"),
            ("/messages/-", json!({"role": "assistant", "content": "x"}), "must be last"),
        ],
    );
    refuses(&gpt.clone().with_provider("local"), &[("/messages/2", user.clone(), "alternate")]);
    refuses(
        &gpt.with_provider("mistral"),
        &[
            ("/messages/2/tool_calls/0/id", json!("abc"), "bad call id"),
            ("/messages/-", user, "straight after tool"),
        ],
    );
    let deepseek = Model::new(Api::OpenAiChat, "deepseek-chat", 9000).with_provider("deepseek");
    refuses(&deepseek, &[("/messages/2/reasoning_content", Value::Null, "no reasoning_content")]);
}

#[test]
fn the_checker_refuses_bad_responses_bodies() {
    let user = json!({"role": "user", "content": "x"});
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "x"});
    refuses(
        &usual_model(Api::OpenAiResponses),
        &[
            ("/input/3", user.clone(), "unanswered"),
            ("/input/2", user, "answers no"),
            ("/input/2/call_id", json!("x".repeat(65)), "bad call id"),
            ("/input/2/id", json!("fc_1"), "without its reasoning"),
            ("/input/2", reasoning, "nothing follows"),
            ("/input/1", json!({"type": "reasoning", "id": "rs_1"}), "not encrypted"),
            ("/input/1/content", json!([{"type": "input_text", "text": "x"}]), "misplaced block"),
        ],
    );
}

#[test]
fn the_checker_refuses_bad_gemini_bodies() {
    let call = json!({"functionCall": {"name": "read", "args": {}}});
    let reply = json!({"role": "model", "parts": [{"text": "x"}]});
    let user = json!({"role": "user", "parts": [{"text": "x"}]});
    refuses(
        &usual_model(Api::Gemini),
        &[
            ("/contents/1/role", json!("assistant"), "misplaced role"),
            (
                "/contents",
                json!([user, reply, {"role": "model", "parts": [call]}, user]),
                "follows a model turn",
            ),
            ("/contents/1/parts/-", call.clone(), "do not answer"),
            ("/contents/1/parts/1", call, "no thoughtSignature"),
            ("/contents/1/parts/1/thoughtSignature", json!("a b"), "not base64"),
            ("/contents/2/parts/0/functionResponse/response", json!("x"), "not an object"),
            ("/contents/0/parts", json!([]), "empty content"),
        ],
    );
}

#[test]
fn the_checker_refuses_bad_converse_bodies() {
    let image = json!({"image": {"format": "png", "source": {"bytes": PNG}}});
    refuses(
        &usual_model(Api::BedrockConverse),
        &[
            ("/messages/-", json!({"role": "user", "content": [{"text": "x"}]}), "alternate"),
            ("/toolConfig", Value::Null, "without toolConfig"),
            ("/messages/2/content/0", json!({"text": "x"}), "unanswered"),
            ("/messages/1/content/0/text", json!(""), "blank text"),
            ("/messages/2/content/0/toolResult/content", json!([]), "empty error result"),
            ("/messages/1/content/1/toolUse/toolUseId", json!("a b"), "bad call id"),
            ("/messages/1/content/1/toolUse/name", json!("a.b"), "bad tool name"),
            ("/messages/1/content/0", image.clone(), "misplaced block"),
            ("/messages/0/content", json!(vec![image; 21]), "too many images"),
        ],
    );
    let signed = json!({"reasoningContent": {"reasoningText": {"text": "x", "signature": "x"}}});
    let nova = Model::new(Api::BedrockConverse, "amazon.nova-pro-v1:0", 9000);
    refuses(&nova, &[("/messages/1/content/0", signed, "only Claude")]);
}
