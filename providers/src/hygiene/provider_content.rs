//! Repairs what only a reply's own provider understands: server tools, citations and extra fields.
//!
//! Such content goes back unchanged, unless something that it refers to is no longer in the request.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use turnkeep_transcript::{Block, Message, Part, Role, StopReason};
use xxhash_rust::xxh3::xxh3_64;

use super::assistant::Verdicts;
use super::blocks::{is_reasoning, with_content};
use super::call_id::split_call_id;
use super::cleaned::Line;
use super::target::Target;
use crate::json::Object;
use crate::media::MediaKind;
use crate::model::Api;

/// A server tool's call or result on Anthropic or Converse, by the hash of the id that pairs them.
#[derive(Clone, Copy)]
pub(super) enum ServerLink {
    Call(u64),
    Result(u64),
}

impl ServerLink {
    pub(super) fn of(block: &Block) -> Option<Self> {
        /// The fields that pair a server tool's blocks, in the spellings of both APIs.
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Ids {
            r#type: String,
            #[serde(alias = "toolUseId")]
            id: String,
            tool_use_id: Option<String>,
            #[serde(rename = "toolUse")]
            call: Option<Box<Ids>>,
            #[serde(rename = "toolResult")]
            result: Option<Box<Ids>>,
        }
        let Part::Provider { json, .. } = block.part() else { return None };
        let ids: Ids = serde_json::from_str(json).ok()?;
        let call =
            ids.r#type.ends_with("tool_use").then_some(ids.id).or(ids.call.map(|call| call.id));
        let result = ids.tool_use_id.or(ids.result.map(|result| result.id));
        let hash = |id: String| xxh3_64(id.as_bytes());
        result.map(hash).map(Self::Result).or(call.map(hash).map(Self::Call))
    }

    pub(super) fn id(self) -> u64 {
        let (Self::Call(id) | Self::Result(id)) = self;
        id
    }
}

/// What one message offers to the provider's content after it, and what its own refers to.
#[derive(Default)]
pub(super) struct References {
    links: Vec<ServerLink>,
    /// How many of its blocks can be cited.
    sources: usize,
    /// How many of those are documents, which citations refer to by position.
    documents: usize,
    has_citations: bool,
    /// How many documents must precede its citations.
    cited_documents: usize,
}

impl References {
    /// Returns whether how the message is sent depends on what other messages hold.
    pub(super) fn reach_other_messages(&self) -> bool {
        !self.links.is_empty() || self.has_citations || self.cited_documents > 0
    }

    pub(super) fn of(message: &Message, target: &Target) -> Self {
        /// The place of a cited source, in the spellings of both APIs.
        #[derive(Deserialize)]
        struct Place {
            #[serde(alias = "documentIndex", alias = "search_result_index")]
            document_index: Option<usize>,
            #[serde(default)]
            location: FxHashMap<String, Place>,
        }
        let mut references = Self::default();
        if !matches!(target.api(), Api::AnthropicMessages | Api::BedrockConverse) {
            return references;
        }
        for block in message.blocks() {
            references
                .links
                .extend(ServerLink::of(block).filter(|_| message.role() == Role::Assistant));
            let is_document = match block.part() {
                Part::Provider { json, .. } => {
                    ["\"document\"", "\"search_result\"", "\"searchResult\""]
                        .iter()
                        .any(|kind| json.contains(kind))
                }
                part => MediaKind::of(part) == Some(MediaKind::Document),
            };
            references.documents += usize::from(is_document);
            references.sources += usize::from(is_document || is_provider_block(block));
            let places: Vec<Place> =
                Object::of(block, target.api()).get("citations").unwrap_or_default();
            for place in places.iter().flat_map(|place| place.location.values().chain([place])) {
                let needed = place.document_index.map_or(0, |index| index.saturating_add(1));
                references.cited_documents = references.cited_documents.max(needed);
                references.has_citations = true;
            }
        }
        references
    }
}

/// Returns, by position, the verdicts on replies that refer to something that is not in the request.
///
/// A server tool's call may wait for its result only while its turn goes on: through a pause, or
/// through the results of the host's own tools. `allows_calls` is false where the API refuses all.
pub(super) fn judge(
    lines: &[Line<'_>],
    target: &Target,
    allows_calls: bool,
) -> FxHashMap<usize, Verdicts> {
    let mut verdicts = FxHashMap::<usize, Verdicts>::default();
    let (mut waiting, mut sources, mut documents) = (FxHashMap::<u64, usize>::default(), 0, 0);
    let (mut unpaired, mut turn_has_reasoning) = (Vec::new(), None);
    for (position, line) in lines.iter().enumerate().filter(|(_, line)| line.role() != Role::Other)
    {
        let draft = &line.draft;
        // Where a later pass may insert a user message, the turn ends too.
        let ends_turn = match draft.role {
            Role::Assistant => {
                turn_has_reasoning.get_or_insert(draft.has_reasoning);
                !draft.is_own_reply
            }
            Role::ToolResult => {
                (draft.message.is_error() && !draft.media.is_empty())
                    || (turn_has_reasoning == Some(false) && target.needs_reasoning_to_open_turn())
            }
            _ => {
                turn_has_reasoning = None;
                true
            }
        };
        if ends_turn {
            unpaired.extend(std::mem::take(&mut waiting));
        }
        for link in &draft.references.links {
            match *link {
                ServerLink::Call(id) if allows_calls => _ = waiting.insert(id, position),
                ServerLink::Result(id) if waiting.remove(&id).is_some() => {}
                link => unpaired.push((link.id(), position)),
            }
        }
        let goes_on = draft.is_paused || (draft.is_own_reply && !draft.links.is_empty());
        if draft.role == Role::Assistant && !goes_on {
            unpaired.extend(std::mem::take(&mut waiting));
        }
        sources += draft.references.sources;
        documents += draft.references.documents;
        if draft.references.cited_documents > documents
            || (draft.references.has_citations && sources == 0)
        {
            verdicts.entry(position).or_default().lacks_sources = true;
        }
    }
    unpaired.sort_unstable();
    for (id, position) in unpaired {
        verdicts.entry(position).or_default().unpaired_server_ids.push(id);
    }
    verdicts
}

pub(super) fn is_provider_block(block: &Block) -> bool {
    matches!(block.part(), Part::Provider { .. })
}

/// Returns whether the block is a provider's own, of the type `kind`.
pub(super) fn is_of_type(block: &Block, kind: &str) -> bool {
    matches!(block.part(), Part::Provider { json, .. } if json.contains(kind) && Object::parse(json).text("type") == kind)
}

/// Returns a call without the fields that tie it to the other items of its reply. On Responses it
/// keeps its namespace, and its kind unless that needs the id of its item.
pub(super) fn detached_call(call: &Block) -> Block {
    let mut fields = Object::of(call, Api::OpenAiResponses).without(&["caller"]);
    if matches!(fields.text("type").as_str(), "computer_call" | "local_shell_call") {
        fields = Object::default();
    }
    fields.attach(Api::OpenAiResponses, call.without_provider_fields())
}

/// Returns a message in its plainest form, for a provider that has refused the history: without
/// reasoning, signatures, server tools, citations or extra fields. It is the same message if it had none.
pub fn plain(message: &Message) -> Message {
    let is_reply = message.role() == Role::Assistant;
    let plain_block = |block: &Block| {
        let mut block = match block.part() {
            Part::Provider { .. } => return None,
            _ if is_reasoning(block) && is_reply => return None,
            Part::ToolCall { id, .. }
                if block.provider_fields(Api::OpenAiResponses.as_str()).is_some() =>
            {
                detached_call(block).with_field("id", split_call_id(id).0)
            }
            _ => block.without_provider_fields(),
        };
        for name in ["thoughtSignature", "textSignature"] {
            if block.str_field(name).is_some() {
                block = block.without_field(name);
            }
        }
        Some(block)
    };
    let plain = with_content(message, message.blocks().iter().filter_map(plain_block).collect())
        .without_provider_fields();
    // Without its server tools a paused turn cannot be resumed.
    match plain.stop_reason() {
        Some(StopReason::Paused) => plain.with_stop_reason(StopReason::Stop),
        _ => plain,
    }
}
