//! Repairs for stored messages: blank content, corrupt images and missing tool results. Resume
//! applies them in memory; only an explicit repair writes them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::message::{Block, Message, Part, Role, StopReason, ToolCall};

const FAILED_REPLY: &str = "[assistant turn failed before producing content]";
const CORRUPT_IMAGE: &str = "[image omitted: corrupted base64 payload]";
const CONTINUE: &str = "(continue)";

pub(crate) fn has_role(message: &Message) -> bool {
    !is_blank(message.role_name())
}

/// Returns the message with its content repaired, or `None` if nothing is wrong with it.
pub(crate) fn mended(message: &Message) -> Option<Message> {
    let is_user = message.role() == Role::User;
    if let Some(text) = message.str_field("content") {
        return (is_user && is_blank(text)).then(|| message.with_field("content", CONTINUE));
    }
    let blocks = message.blocks();
    if blocks.is_empty() {
        let text = match (message.role(), message.stop_reason()) {
            (Role::User, _) => CONTINUE,
            (Role::Assistant, Some(StopReason::Error)) => FAILED_REPLY,
            _ => return None,
        };
        return message
            .field::<[(); 0]>("content")
            .map(|_| message.with_blocks([Block::text(text)]));
    }
    let is_dropped = |block: &Block| is_user && block.as_text().is_some_and(is_blank);
    if !blocks.iter().any(|block| is_dropped(block) || is_corrupt_image(block)) {
        return None;
    }
    let mut kept: Vec<Block> = blocks
        .iter()
        .filter(|block| !is_dropped(block))
        .map(
            |block| {
                if is_corrupt_image(block) { Block::text(CORRUPT_IMAGE) } else { block.clone() }
            },
        )
        .collect();
    if kept.is_empty() {
        kept.push(Block::text(CONTINUE));
    }
    Some(message.with_blocks(kept))
}

/// Returns the message without the signatures of its reasoning, or `None` if it has none. A
/// signature vouches for reasoning after the history that it followed, so it is void once that is
/// gone.
pub(crate) fn unsigned(message: &Message) -> Option<Message> {
    let strip = |block: &Block| {
        let names: &[&str] = match block.part() {
            Part::Thinking { .. } => &["thinkingSignature", "signature", "thought_signature"],
            Part::RedactedThinking { .. } => {
                &["thinkingSignature", "signature", "thought_signature", "data"]
            }
            _ => &[],
        };
        names.iter().fold(block.clone(), |block, name| block.without_field(name))
    };
    let blocks: Vec<Block> = message.blocks().iter().map(strip).collect();
    (blocks != message.blocks()).then(|| message.with_blocks(blocks))
}

/// Returns the calls that get a synthetic result if they have none of their own.
pub(crate) fn calls_owed_a_result(
    message: &Message,
    next_is_mirror: bool,
) -> impl Iterator<Item = ToolCall<'_>> {
    let is_reply = message.role() == Role::Assistant
        && !message.stop_reason().is_some_and(StopReason::is_failure);
    let api = message.api().filter(|_| is_reply).unwrap_or_default();
    let owes_all = api == "openai-chatgpt-responses" && message.provider() == Some("openai");
    let owes_deliveries = next_is_mirror
        && matches!(api, "openai-responses" | "azure-openai-responses" | "openai-codex-responses");
    let calls = (owes_all || owes_deliveries).then(|| message.tool_calls()).into_iter().flatten();
    calls.filter(move |call| !call.id().is_empty() && (owes_all || call.name() == "message"))
}

/// Returns the call that a message answers, if it is a tool result.
pub(crate) fn answered_call(message: &Message) -> Option<&str> {
    message.tool_call_id().filter(|_| message.role() == Role::ToolResult)
}

pub(crate) fn aborted_result(reply: &Message, call: ToolCall<'_>) -> Message {
    Message::tool_error(call.id(), call.name(), "aborted")
        .with_field("details", json!({"openclawSyntheticMissingToolResult": true}))
        .with_timestamp(reply.timestamp().unwrap_or(std::time::UNIX_EPOCH))
}

/// Returns whether JavaScript, which shares these files, counts this as whitespace.
pub fn is_space(letter: char) -> bool {
    letter == '\u{feff}' || (letter.is_whitespace() && letter != '\u{85}')
}

fn is_blank(text: &str) -> bool {
    text.chars().all(is_space)
}

fn is_corrupt_image(block: &Block) -> bool {
    let Part::Image { media_type, data } = block.part() else { return false };
    media_type.get(..6).is_some_and(|prefix| prefix.eq_ignore_ascii_case("image/"))
        && !(has_image_signature(data) && is_padded_base64(data))
}

fn is_padded_base64(data: &str) -> bool {
    let digits = || data.bytes().filter(|byte| !byte.is_ascii_whitespace());
    let in_alphabet = |byte: &u8| byte.is_ascii_alphanumeric() | (*byte == b'+') | (*byte == b'/');
    let padding = digits().rev().take_while(|&byte| byte == b'=').count();
    let count = digits().count();
    count % 4 == 0 && padding <= 2 && data.bytes().filter(in_alphabet).count() + padding == count
}

fn has_image_signature(data: &str) -> bool {
    const HEIF_BRANDS: [&[u8]; 9] =
        [b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"heif", b"mif1", b"msf1"];

    let digits: Vec<u8> =
        data.bytes().filter(|byte| !byte.is_ascii_whitespace()).take(16).collect();
    let start = STANDARD.decode(digits).unwrap_or_default();
    let has =
        |offset: usize, mark: &[u8]| start.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    has(0, b"\x89PNG\r\n\x1a\n")
        || has(0, b"\xff\xd8\xff")
        || has(0, b"GIF87a")
        || has(0, b"GIF89a")
        || has(0, b"BM")
        || (has(0, b"RIFF") && has(8, b"WEBP"))
        || (has(4, b"ftyp") && HEIF_BRANDS.iter().any(|brand| has(8, brand)))
}
