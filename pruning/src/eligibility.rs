//! The models whose prompt cache is known to expire.

use crate::measure::folded;

const OPENROUTER_FAMILIES: [&str; 6] =
    ["anthropic/", "deepseek/", "moonshot/", "moonshotai/", "z-ai/", "zai/"];

/// Returns whether a model's prompt cache is known to expire, making pruning after a pause free.
///
/// `api` is the name that transcripts use, such as `anthropic-messages`.
///
/// Those are Claude through Anthropic, Vertex, Bedrock or Kilo Code; any other provider on the
/// Messages API; Gemini 2.5 and 3; and Anthropic, DeepSeek, Moonshot and Z.ai models on OpenRouter.
pub fn is_eligible(api: &str, provider: &str, model_id: &str) -> bool {
    let (provider, model, api) = (folded(provider), folded(model_id), folded(api));
    match (provider.as_str(), api.as_str()) {
        ("anthropic" | "anthropic-vertex" | "claude-cli", _) => true,
        ("openrouter", _) => OPENROUTER_FAMILIES.iter().any(|family| model.starts_with(family)),
        ("amazon-bedrock", _) => is_claude_on_bedrock(&model),
        (_, "anthropic-messages") => true,
        ("kilocode", _) if model.starts_with("anthropic/") => true,
        (_, "google-generative-ai") => {
            model.starts_with("gemini-")
                && !["gemini-1", "gemini-2.0"].iter().any(|old| model.starts_with(old))
        }
        _ => false,
    }
}

fn is_claude_on_bedrock(model: &str) -> bool {
    let inference_profile = model
        .strip_prefix("arn:")
        .and_then(|arn| arn.split_once(":application-inference-profile/"));
    model.contains("anthropic.claude")
        || model.contains("anthropic/claude")
        || inference_profile.is_some_and(|(_, name)| name.contains("claude"))
}
