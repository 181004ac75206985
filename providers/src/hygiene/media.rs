//! Checks that a model takes a document, a recording or a linked image, or writes a note in its place.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use turnkeep_transcript::internal::is_text_type;
use turnkeep_transcript::{Block, MediaSource, Part};

use super::image::{base64_length, decode};
use super::repair::{Findings, RepairKind};
use super::target::Target;
use crate::media::{MediaKind, format_of};
use crate::model::Api;
use crate::quirks::Quirk;

const CONVERSE_DOCUMENT_BYTES: usize = 4_500_000;

/// Returns the block with its media type in lower case and without parameters, as the APIs want it.
/// One that turns out to hold an inline image becomes an image block.
pub(super) fn normalized(block: &Block) -> Block {
    let Part::Media { media_type, source, name } = block.part() else { return block.clone() };
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let rebuilt = Block::media(&essence, source);
    if essence == media_type && matches!(rebuilt.part(), Part::Media { .. }) {
        return block.clone();
    }
    name.into_iter().fold(rebuilt, |block, name| block.with_name(name))
}

/// Returns what to send for a [normalized] medium that is not an inline image.
pub(super) fn clean(block: &Block, target: &Target, findings: &mut Findings) -> Block {
    let Part::Media { media_type, source, name } = block.part() else { return block.clone() };
    let kind = MediaKind::of_type(media_type);
    // The name and the address are users' text, which the quotes keep apart from ours.
    let label = match (name, source) {
        (_, MediaSource::Url(label)) | (Some(label), _) => format!("{} {label:?}", kind.name()),
        _ => kind.name().to_owned(),
    };
    let mut omit = |why: &str| {
        findings.note(RepairKind::MediaOmitted);
        Block::text(format!("[{label} omitted: {why}]"))
    };
    let bytes = match source {
        MediaSource::Base64(data) => match decode(data).filter(|bytes| !bytes.is_empty()) {
            Some(bytes) => Some((data, bytes)),
            None => return omit("the file is empty or damaged"),
        },
        _ => None,
    };
    let size = bytes.as_ref().map_or(0, |(_, bytes)| bytes.len());
    match (check(media_type, source, size, target), bytes) {
        (Ok(()), Some((data, bytes))) if data.len() != base64_length(&bytes) => {
            let data = STANDARD.encode(bytes);
            let rewritten = Block::media(media_type, MediaSource::Base64(&data));
            name.into_iter().fold(rewritten, |block, name| block.with_name(name))
        }
        (Ok(()), _) => block.clone(),
        (Err(_), Some((_, bytes))) if is_text_type(media_type) => {
            findings.note(RepairKind::DocumentAsText);
            let text = String::from_utf8_lossy(&bytes).replace("</document", "<\\/document");
            Block::text(format!("[{label}]\n<document>\n{text}\n</document>"))
        }
        (Err(why), _) => omit(why),
    }
}

/// Returns why the model cannot be sent a medium of `size` bytes, if it cannot.
fn check(
    media_type: &str,
    source: MediaSource<'_>,
    size: usize,
    target: &Target,
) -> Result<(), &'static str> {
    let (kind, api) = (MediaKind::of_type(media_type), target.api());
    let takes_kind = match kind {
        MediaKind::Image => true,
        MediaKind::Document => target.has(Quirk::Documents),
        MediaKind::Audio => target.has(Quirk::Audio) && api != Api::AnthropicMessages,
        MediaKind::Video => {
            target.has(Quirk::Video)
                && !matches!(api, Api::AnthropicMessages | Api::OpenAiResponses)
        }
    };
    let takes_source = match source {
        MediaSource::Url(url) => fetches(url, kind, target),
        MediaSource::File { provider, .. } => {
            let takes_id = match api {
                Api::OpenAiChat => kind == MediaKind::Document,
                api => api != Api::BedrockConverse,
            };
            takes_id && provider == target.model.provider()
        }
        _ => true,
    };
    let (format, is_inline) = (format_of(media_type), matches!(source, MediaSource::Base64(_)));
    // The type of a file that is only linked to may be a guess.
    let is_typed_url = matches!(source, MediaSource::Url(_))
        && media_type.contains('/')
        && !media_type.ends_with('*')
        && !media_type.ends_with("octet-stream");
    let takes_format = match (api, kind) {
        (Api::BedrockConverse, _) => format.is_some(),
        (_, MediaKind::Image) if is_typed_url => !media_type.contains("svg"),
        (Api::AnthropicMessages, MediaKind::Document) if is_typed_url => format == Some("pdf"),
        (_, MediaKind::Document) if is_typed_url => format.is_some() || is_text_type(media_type),
        _ if !is_inline => true,
        (Api::AnthropicMessages, _) => format == Some("pdf") || is_text_type(media_type),
        (Api::Gemini, MediaKind::Document) => {
            matches!(format, Some("pdf" | "txt" | "md" | "csv" | "html"))
        }
        (Api::OpenAiChat, MediaKind::Document) => format == Some("pdf"),
        (Api::OpenAiChat, MediaKind::Audio) if target.has(Quirk::OpenAiServer) => {
            matches!(format, Some("mp3" | "wav"))
        }
        (Api::OpenAiChat | Api::OpenAiResponses, _) => {
            format.is_some() && !is_text_type(media_type)
        }
        _ => true,
    };
    if !takes_kind || !target.model.accepts_images() {
        Err("this model cannot read it")
    } else if !takes_source {
        Err("this model cannot fetch it")
    } else if !takes_format {
        Err("unsupported format")
    } else if api == Api::BedrockConverse
        && kind == MediaKind::Document
        && size > CONVERSE_DOCUMENT_BYTES
    {
        Err("too large for this model")
    } else {
        Ok(())
    }
}

fn fetches(url: &str, kind: MediaKind, target: &Target) -> bool {
    let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    match (target.api(), scheme.as_deref()) {
        (Api::BedrockConverse, scheme) => scheme == Some("s3") && target.has(Quirk::S3Media),
        (Api::Gemini, Some("gs" | "http" | "https")) => true,
        (_, Some("http" | "https")) => match kind {
            MediaKind::Document => target.has(Quirk::DocumentUrls),
            kind => kind != MediaKind::Audio,
        },
        _ => false,
    }
}
