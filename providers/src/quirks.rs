//! The table of the ways in which models and servers differ from the API that they share.

use crate::model::Api::{self, *};
use Quirk::*;

/// A rule that holds for some of the models behind an API, and not for others.
///
/// A table assigns quirks by API, provider and model id. Where it is wrong, as for a model behind an
/// alias, [`Model::with_quirk`](crate::Model::with_quirk) overrides it.
///
/// ```
/// use turnkeep::providers::Quirk;
/// use turnkeep::{Api, Model};
///
/// let profile = "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/a1b2";
/// let model = Model::new(Api::BedrockConverse, profile, 200_000);
/// assert!(!model.has_quirk(Quirk::CachePoints));
/// assert!(model.with_quirk(Quirk::CachePoints, true).has_quirk(Quirk::CachePoints));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "rule", alias = "compatibility", alias = "capability")]
pub enum Quirk {
    /// OpenAI's own software serves the model. It takes `max_completion_tokens` and the `developer`
    /// role, and holds ids to its documented lengths.
    OpenAiServer,
    /// Mistral's server spells media in its own way, and refuses `stream_options`.
    MistralServer,
    /// Two neighbouring messages of one role must be merged.
    AlternatingRoles,
    /// A user message may not directly follow a tool result.
    NoUserAfterResult,
    /// A call id is exactly nine letters and digits.
    NineCharacterIds,
    /// A tool result holds only text, so its media move to a user message.
    TextOnlyResults,
    /// A tool result may hold a document.
    DocumentsInResults,
    /// A tool result on Converse has a `status`.
    ResultStatus,
    /// A request with tools is charged for a hidden system prompt about them.
    HiddenToolPrompt,
    /// Reasoning is refused unless it is signed and newer than the last compaction.
    SignedReasoning,
    /// Reasoning must open its message. Where it is signed, it must open a tool turn too.
    LeadingReasoning,
    /// A signature is void once the system prompt, the tools or an earlier message have changed.
    PrefixBoundReasoning,
    /// Only the tool turn that is still open keeps its reasoning.
    ReasoningOnlyInOpenTurn,
    /// Every assistant message on Chat has `reasoning_content`, even if it is empty.
    ReasoningContentRequired,
    /// The field `reasoning_content` is refused.
    NoReasoningContent,
    /// A reasoning item on Responses is accepted back with nothing but its id and summary.
    SummarizedReasoning,
    /// The first call of a reply has a thought signature, or Google's placeholder for one.
    SignedCalls,
    /// The system prompt and the messages on Converse take cache points.
    CachePoints,
    /// The tools on Converse take a cache point too.
    CachedTools,
    /// An image may be 10 MB in base64 on the Messages API, and not just 5.
    LargeImages,
    /// The model reads PDFs and other documents.
    Documents,
    /// The server fetches a document from its URL.
    DocumentUrls,
    /// The model hears audio.
    Audio,
    /// The model watches video.
    Video,
    /// Media on Converse may be in S3.
    S3Media,
    /// The provider can compact the history on its side, on Messages or Responses.
    ServerCompaction,
}

/// A test of a model, and the quirks of the models that pass it.
type Row = (fn(&Subject) -> bool, &'static [Quirk]);

/// A model has the quirks of every row that it passes. To add a model's rule, add a row.
const TABLE: &[Row] = &[
    // Claude, whoever serves it.
    (|it| it.is(CLAUDE), &[HiddenToolPrompt, DocumentsInResults, ResultStatus]),
    (|it| it.verifies_signatures(), &[SignedReasoning]),
    (|it| it.verifies_signatures() && it.claude_before((4, 0)), &[ReasoningOnlyInOpenTurn]),
    (|it| it.on(AnthropicMessages) && !it.is(OPEN) && !it.claude_from((4, 6)), &[LeadingReasoning]),
    (|it| it.claude_from((5, 5)), &[PrefixBoundReasoning]),
    (|it| it.claude_from((5, 1)) && it.names(&["fable", "mythos"]), &[PrefixBoundReasoning]),
    // Anthropic Messages.
    (|it| it.on(AnthropicMessages), &[AlternatingRoles]),
    (|it| it.on(AnthropicMessages) && !it.is(OPEN), &[Documents, DocumentsInResults]),
    (|it| it.on(AnthropicMessages) && it.at(&["anthropic"]), &[LargeImages, DocumentUrls]),
    (|it| it.at(&["anthropic"]) && it.claude_from((4, 6)), &[ServerCompaction]),
    // OpenAI's two APIs.
    (|it| it.is_openai(), &[OpenAiServer, Documents]),
    (|it| it.is_openai() && !it.is(KEEP_REASONING), &[NoReasoningContent]),
    (|it| it.at(&["openrouter"]), &[Documents, DocumentUrls]),
    (|it| it.on(OpenAiChat), &[TextOnlyResults]),
    (|it| it.on(OpenAiChat) && it.names(&["audio", "voxtral", "omni", "gemini"]), &[Audio]),
    (|it| it.on(OpenAiChat) && it.at(&["openrouter"]) && it.is(GEMINI), &[Video]),
    (|it| it.is_compatible_chat(), &[AlternatingRoles]),
    (
        |it| it.is_compatible_chat() && !it.thinks && !it.is(KEEP_REASONING),
        &[ReasoningOnlyInOpenTurn],
    ),
    (|it| it.on(OpenAiChat) && it.is(&["deepseek"]), &[ReasoningContentRequired]),
    (|it| it.on(OpenAiChat) && it.thinks && it.is(KEEP_REASONING), &[ReasoningContentRequired]),
    (|it| it.at(&["groq", "cerebras", "mistral"]), &[NoReasoningContent]),
    (|it| it.on(OpenAiChat) && it.is(MISTRAL), &[NineCharacterIds, NoUserAfterResult]),
    (|it| it.on(OpenAiChat) && it.at(&["mistral"]), &[MistralServer, Documents, DocumentUrls]),
    (|it| it.on(OpenAiResponses), &[DocumentsInResults]),
    (|it| it.on(OpenAiResponses) && it.is_openai(), &[DocumentUrls, ServerCompaction]),
    (|it| it.on(OpenAiResponses) && it.names(&["audio"]), &[Audio]),
    (|it| it.on(OpenAiResponses) && it.is(GROK), &[SummarizedReasoning, Documents, DocumentUrls]),
    // Gemini.
    (|it| it.on(Gemini), &[Documents, DocumentUrls, DocumentsInResults, Audio, Video]),
    (|it| it.on(Gemini) && !it.is_gemini_3(), &[TextOnlyResults]),
    (|it| (it.on(Gemini) || it.on(OpenAiChat)) && it.is_gemini_3(), &[SignedCalls]),
    // Bedrock Converse.
    (|it| it.on(BedrockConverse), &[AlternatingRoles, Documents]),
    (|it| it.on(BedrockConverse) && !it.claude_from((4, 6)), &[LeadingReasoning]),
    (|it| it.on(BedrockConverse) && it.is_caching_claude(), &[CachePoints, CachedTools]),
    (|it| it.on(BedrockConverse) && it.is(&["nova"]), &[CachePoints, ResultStatus, S3Media, Video]),
    (|it| it.on(BedrockConverse) && it.names(&["voxtral", "omni"]), &[Audio]),
    (
        |it| it.on(BedrockConverse) && (it.is(MISTRAL) || it.is(&["llama", "writer"])),
        &[NoUserAfterResult],
    ),
    (
        |it| it.on(BedrockConverse) && (it.is(MISTRAL) || it.is(&["qwen", "kimi"])),
        &[TextOnlyResults],
    ),
];

const CLAUDE: &[&str] = &["claude", "anthropic"];
const GEMINI: &[&str] = &["gemini"];
const GROK: &[&str] = &["grok", "xai"];
const MISTRAL: &[&str] = &[
    "mistral",
    "mixtral",
    "codestral",
    "devstral",
    "magistral",
    "ministral",
    "pixtral",
    "voxtral",
];
/// The models that want all of their reasoning back.
const KEEP_REASONING: &[&str] = &["deepseek", "kimi", "moonshot", "mimo"];
/// The open models that servers offer on the Messages API. They sign nothing.
const OPEN: &[&str] = &[
    "deepseek", "kimi", "moonshot", "mimo", "minimax", "glm", "qwen", "llama", "gemma", "gpt-oss",
];

/// A set of quirks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Quirks(u64);

impl Quirks {
    /// Looks a model up in the table. `thinks` is whether it is called with thinking on.
    pub(crate) fn of(api: Api, provider: &str, id: &str, thinks: bool) -> Self {
        let (provider, id) = (provider.to_lowercase(), id.to_lowercase());
        let subject = Subject { api, provider, id, thinks };
        let quirks = TABLE.iter().filter(|(applies, _)| applies(&subject)).flat_map(|row| row.1);
        quirks.fold(Self::default(), |set, quirk| set.with(*quirk, true))
    }

    pub(crate) fn has(self, quirk: Quirk) -> bool {
        self.0 >> quirk as u8 & 1 == 1
    }

    pub(crate) fn with(self, quirk: Quirk, is_on: bool) -> Self {
        Self(self.0 & !(1 << quirk as u8) | u64::from(is_on) << quirk as u8)
    }
}

/// A model as the table's tests see it, with its names in lower case.
struct Subject {
    api: Api,
    provider: String,
    id: String,
    thinks: bool,
}

impl Subject {
    fn on(&self, api: Api) -> bool {
        self.api == api
    }

    fn at(&self, providers: &[&str]) -> bool {
        providers.contains(&self.provider.as_str())
    }

    fn names(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.id.contains(word))
    }

    /// Returns whether the model is of a family. The provider's name counts only where the id names
    /// no family, since a host that calls DeepSeek on Messages may leave the provider `anthropic`.
    fn is(&self, family: &[&str]) -> bool {
        let is_named = [CLAUDE, GEMINI, GROK, MISTRAL, OPEN].iter().any(|known| self.names(known));
        self.names(family) || (!is_named && family.iter().any(|word| self.provider.contains(word)))
    }

    fn is_openai(&self) -> bool {
        self.at(&["openai", "openai-codex", "azure"]) || self.provider.starts_with("azure-openai")
    }

    /// Returns whether the server only copies Chat Completions. Its chat template may be strict.
    fn is_compatible_chat(&self) -> bool {
        self.on(OpenAiChat) && !self.is_openai() && !self.at(&["openrouter", "mistral"])
    }

    fn is_gemini_3(&self) -> bool {
        self.is(GEMINI) && !self.names(&["gemini-1", "gemini-2"])
    }

    /// Returns whether the model may be Claude on an API that hands it its signatures. An alias or an
    /// inference profile does not say which model it stands for.
    fn verifies_signatures(&self) -> bool {
        (self.on(AnthropicMessages) && !self.is(OPEN))
            || (self.on(BedrockConverse) && (self.is(CLAUDE) || self.id.starts_with("arn:")))
    }

    fn is_caching_claude(&self) -> bool {
        self.is(CLAUDE) && (!self.claude_before((3, 7)) || self.names(&["claude-3-5-haiku"]))
    }

    fn claude_from(&self, version: (u8, u8)) -> bool {
        self.claude_version().is_some_and(|actual| actual >= version)
    }

    fn claude_before(&self, version: (u8, u8)) -> bool {
        self.claude_version().is_some_and(|actual| actual < version)
    }

    /// Reads the version in an id such as `claude-3-7-sonnet`, `claude-opus-4.6` or `claude-v2`.
    fn claude_version(&self) -> Option<(u8, u8)> {
        let (_, name) = self.id.split_once("claude")?;
        let mut words = name.split(['-', '.', '_', ':', '@', '[']);
        let major = words.find_map(|word| word.trim_start_matches('v').parse().ok())?;
        Some((major, words.next().and_then(|word| word.parse().ok()).unwrap_or(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Model;

    #[test]
    fn reasoning_is_bound_to_its_prefix_from_fable_5_1_and_from_5_5() {
        let is_bound = |id| Model::new(AnthropicMessages, id, 9000).has_quirk(PrefixBoundReasoning);
        for id in ["claude-fable-5-1", "claude-opus-5.5", "us.anthropic.claude-sonnet-6-v1:0"] {
            assert!(is_bound(id), "{id}");
        }
        for id in ["claude-fable-5", "claude-opus-5-20260901", "claude-3-5-haiku", "sonnet"] {
            assert!(!is_bound(id), "{id}");
        }
    }

    #[test]
    fn the_id_names_the_family_before_the_provider_does() {
        assert!(!Model::new(AnthropicMessages, "deepseek-v4-pro", 9000).has_quirk(SignedReasoning));
        let alias = Model::new(OpenAiChat, "large", 9000).with_provider("mistral");
        assert!(alias.has_quirk(NineCharacterIds));
    }

    #[test]
    fn an_override_outlasts_a_change_of_provider() {
        let model = Model::new(OpenAiChat, "llama", 9000).with_quirk(AlternatingRoles, false);
        let model = model.with_quirk(Audio, true).with_provider("local");
        assert!(!model.has_quirk(AlternatingRoles) && model.has_quirk(Audio));
    }
}
