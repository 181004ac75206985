//! Media blocks: documents, audio, video, and images that are not inline.

use super::Part;
use super::block::typed;
use super::object::{Field, Object};

/// Where the bytes of a document, a recording or an image are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MediaSource<'a> {
    /// The bytes themselves, in base64.
    Base64(&'a str),
    /// An address that the provider fetches, such as `https://…`, `gs://…` or `s3://…`.
    Url(&'a str),
    /// A file that was uploaded to a provider. No other provider is sent its id.
    File {
        /// The provider that holds the file, as a model names it, such as `anthropic`.
        provider: &'a str,
        /// The provider's id for the file. Gemini's is a URI.
        id: &'a str,
    },
}

/// Returns the stored form of a medium. Only an inline image is of OpenClaw's type `image`, since
/// OpenClaw takes one without data for damage.
pub(super) fn stored(media_type: &str, source: MediaSource<'_>) -> Object {
    let block = match source {
        MediaSource::Base64(data) if media_type.starts_with("image/") => {
            typed("image").with("data", data)
        }
        MediaSource::Base64(data) => typed("media").with("data", data),
        MediaSource::Url(url) => typed("media").with("url", url),
        MediaSource::File { provider, id } => {
            typed("media").with("provider", provider).with("fileId", id)
        }
    };
    block.with("mimeType", media_type)
}

/// Reads a block of the type `kind` as a medium. Anthropic's spelling nests it under `source`.
pub(super) fn part<'a>(kind: &str, block: &'a Object) -> Part<'a> {
    let fields = match block.get("source") {
        Some(Field::Block(source)) => source,
        _ => block,
    };
    let media_type = fields.any_text(&["mimeType", "mediaType", "media_type"]);
    let file = fields.any_text(&["fileId", "file_id"]).map(|id| MediaSource::File {
        provider: block.text("provider").unwrap_or("anthropic"),
        id,
    });
    let source = match (fields.text("data"), fields.text("url").map(MediaSource::Url).or(file)) {
        (None, Some(elsewhere)) => elsewhere,
        (data, _) if kind == "image" => {
            let (media_type, data) = (media_type.unwrap_or_default(), data.unwrap_or_default());
            return Part::Image { media_type, data };
        }
        (Some(text), _) if fields.text("type") == Some("text") => return Part::Text(text),
        (Some(data), _) => MediaSource::Base64(data),
        (None, None) => return Part::Other,
    };
    let media_type = media_type.unwrap_or(match kind {
        "image" => "image/*",
        "audio" => "audio/*",
        "video" => "video/*",
        _ => "application/pdf",
    });
    Part::Media { media_type, source, name: block.any_text(&["name", "title"]) }
}

/// Returns whether a file of this media type is plain text, which any model can read.
pub fn is_text_type(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    essence.starts_with("text/")
        || ["/json", "+json", "/xml", "/yaml", "/x-yaml", "/toml"]
            .iter()
            .any(|end| essence.ends_with(end))
}
