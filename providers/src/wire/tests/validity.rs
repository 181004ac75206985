use super::*;

const SEEDS: u64 = 2000;

/// The body as a host sends it, with thinking and a breakpoint where the model is called that way.
fn host_body(model: &Model, tools: &[Tool], items: &[Item]) -> String {
    let body =
        Body::new(source(model, tools, items)).with_system_breakpoint(model.id() == "gpt-5.6");
    let thinking = json!({"type": "enabled", "budget_tokens": 1024});
    let body = match model.api() {
        Api::AnthropicMessages if model.reasoning() => body.with_field("thinking", thinking),
        Api::BedrockConverse if model.reasoning() && model.id().contains("claude") => {
            body.with_field("additionalModelRequestFields", json!({ "thinking": thinking }))
        }
        _ => body,
    };
    serde_json::to_string(&body).unwrap()
}

/// One `Hygiene` that follows a growing history gives what a new one gives for each state of it.
fn grows_as_it_is_repaired_whole(history: &[Item], model: &Model, has_tools: bool, story: &str) {
    let mut warm = Hygiene::default();
    for end in 0..=history.len() {
        let [kept, new] = [&mut warm, &mut Hygiene::default()].map(|hygiene| {
            let repaired = hygiene.apply(&history[..end], model, has_tools);
            let mut repairs =
                Vec::from_iter(repaired.repairs().iter().map(|each| format!("{each:?}")));
            repairs.sort();
            (repaired.digest(), repairs, repaired.items)
        });
        assert_eq!(kept, new, "{story}: after {end} messages");
    }
}

/// Returns the first bodies, one a line.
fn holds_for(api: Api, targets: &[(&str, &str)]) -> String {
    let (mut samples, all_tools) = (String::new(), tools());
    for seed in 0..SEEDS {
        let (provider, id) = targets[seed as usize % targets.len()];
        let mut rng = fastrand::Rng::with_seed(!seed);
        let model = Model::new(api, id, 200_000).with_provider(provider);
        let model = model.with_reasoning(rng.bool()).with_images(rng.u8(..8) > 0);
        let tools = if rng.u8(..6) > 0 { &all_tools[..] } else { &[] };
        let apply = |items: &[Item]| {
            Hygiene::default().apply(items, &model, !tools.is_empty()).into_parts().0
        };
        let history = mangled::history(seed, &model);
        let story = format!("seed {seed}, {model:?}");

        let once = apply(&history.items);
        let body = host_body(&model, tools, &once);
        assert_eq!(check(&model, &serde_json::from_str(&body).unwrap()), Ok(()), "{story}: {body}");
        let twice = apply(&once);
        assert_eq!(twice.len(), once.len(), "{story}: twice is not once: {once:?}");
        for (again, first) in twice.iter().zip(&once) {
            assert_eq!(again, first, "{story}: twice is not once");
        }
        for answer in &history.answers {
            assert!(body.contains(answer), "{story}: {answer} is lost from {:?}", history.items);
        }
        if seed % 4 == 0 {
            grows_as_it_is_repaired_whole(&history.items, &model, !tools.is_empty(), &story);
        }
        if seed < 300 {
            samples += &(body + "\n");
        }
    }
    samples
}

/// Leaves bodies for `tests/sdk-types/check` in the folder that `TURNKEEP_BODIES` names.
#[expect(clippy::disallowed_methods, reason = "the SDK check runs outside the test")]
fn keep(api: Api, bodies: &str) {
    if let Some(folder) = std::env::var_os("TURNKEEP_BODIES") {
        std::fs::write(std::path::Path::new(&folder).join(format!("{api}.jsonl")), bodies).unwrap();
    }
}

#[test]
fn any_history_is_valid_for_anthropic() {
    let targets =
        [("anthropic", "claude-sonnet-4-5"), ("anthropic", "claude-3-7-sonnet"), ("minimax", "m2")];
    keep(Api::AnthropicMessages, &holds_for(Api::AnthropicMessages, &targets));
}

#[test]
fn any_history_is_valid_for_openai_chat() {
    keep(
        Api::OpenAiChat,
        &holds_for(Api::OpenAiChat, &[("openai", "gpt-5"), ("openai", "gpt-5.6")]),
    );
}

#[test]
fn any_history_is_valid_for_compatible_chat() {
    holds_for(
        Api::OpenAiChat,
        &[("local", "qwen3"), ("deepseek", "deepseek-chat"), ("moonshot", "kimi-k2")],
    );
}

#[test]
fn any_history_is_valid_for_mistral() {
    holds_for(Api::OpenAiChat, &[("mistral", "mistral-large")]);
}

#[test]
fn any_history_is_valid_for_openrouter() {
    holds_for(
        Api::OpenAiChat,
        &[("openrouter", "google/gemini-3-pro"), ("openrouter", "x-ai/grok-4")],
    );
}

#[test]
fn any_history_is_valid_for_responses() {
    keep(
        Api::OpenAiResponses,
        &holds_for(
            Api::OpenAiResponses,
            &[("openai", "gpt-5"), ("openai", "gpt-5.6"), ("xai", "grok-4")],
        ),
    );
}

#[test]
fn any_history_is_valid_for_gemini() {
    keep(
        Api::Gemini,
        &holds_for(Api::Gemini, &[("google", "gemini-3-pro"), ("google", "gemini-2.5-pro")]),
    );
}

#[test]
fn any_history_is_valid_for_converse() {
    let targets = [
        ("amazon-bedrock", "us.anthropic.claude-sonnet-4-5"),
        ("amazon-bedrock", "amazon.nova-pro-v1:0"),
    ];
    keep(Api::BedrockConverse, &holds_for(Api::BedrockConverse, &targets));
}

#[test]
fn a_reply_and_its_results_never_change_what_came_before() {
    for seed in 0..1000 {
        let model = usual_model(Api::ALL[seed % Api::ALL.len()]).with_reasoning(seed % 2 == 0);
        let mut items = mangled::history(seed as u64, &model).items;
        let mut hygiene = Hygiene::default();
        let before = hygiene.apply(&items, &model, true).into_parts().0;
        let reply =
            [Block::thinking("Hm.", Some("c2ln")), Block::tool_call("call_0", "read", json!({}))];
        let reply = Message::assistant_blocks(reply).with_model(
            model.api().as_str(),
            model.provider(),
            model.id(),
        );
        items.extend([reply, Message::tool_result("call_0", "read", "Done.")].map(Item::from));
        let after = hygiene.apply(&items, &model, true).into_parts().0;
        assert_eq!(after[..before.len()], before, "seed {seed}");
    }
}
