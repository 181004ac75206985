//! Images, audio, video and documents.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rig_core::message::{
    Audio, Document, DocumentSourceKind as Source, Image, MimeType, UserContent, Video,
};
use turnkeep::transcript::Part;
use turnkeep::{Block, MediaSource};

// The media types of content that rig knows only the kind of.
pub const IMAGE: &str = "image/*";
pub const AUDIO: &str = "audio/*";
pub const VIDEO: &str = "video/*";
pub const FILE: &str = "application/octet-stream";

/// Names the form in which rig had the bytes, which turnkeep always stores in base64.
const FORM: &str = "rigSource";

/// Returns the block for a medium. An uploaded file is taken to be with `provider`.
pub fn block(data: &Source, known: &Option<impl MimeType>, kind: &str, provider: &str) -> Block {
    let kind = if kind == FILE && matches!(data, Source::String(_)) { "text/plain" } else { kind };
    let media_type = known.as_ref().map_or(kind, |known| known.to_mime_type());
    let block = |source: MediaSource<'_>| Block::media(media_type, source);
    let encoded = |bytes: &[u8], form: &str| {
        block(MediaSource::Base64(&BASE64_STANDARD.encode(bytes))).with_field(FORM, form)
    };
    match data {
        Source::Url(url) => block(MediaSource::Url(url)),
        Source::Base64(data) => block(MediaSource::Base64(data)),
        Source::FileId(id) => block(MediaSource::File { provider, id }),
        Source::Raw(bytes) => encoded(bytes, "raw"),
        Source::String(text) => encoded(text.as_bytes(), "string"),
        Source::Unknown => block(MediaSource::Base64("")),
    }
}

/// Returns the medium that a block holds, if it holds one.
pub fn to_rig(block: &Block) -> Option<UserContent> {
    let (media_type, source) = match block.part() {
        Part::Image { media_type, data } => (media_type, MediaSource::Base64(data)),
        Part::Media { media_type, source, .. } => (media_type, source),
        _ => return None,
    };
    let data = match source {
        MediaSource::Url(url) => Source::url(url),
        MediaSource::File { id, .. } => Source::file_id(id),
        MediaSource::Base64(data) => match block.str_field(FORM) {
            Some("raw") => Source::Raw(BASE64_STANDARD.decode(data).ok()?),
            Some("string") => Source::String(BASE64_STANDARD.decode(data).ok()?.try_into().ok()?),
            _ => Source::base64(data),
        },
        _ => return None,
    };
    fn known<T: MimeType>(media_type: &str) -> Option<T> {
        T::from_mime_type(media_type)
    }
    Some(match media_type.split('/').next() {
        Some("image") => {
            UserContent::Image(Image { data, media_type: known(media_type), ..Image::default() })
        }
        Some("audio") => UserContent::Audio(Audio { data, media_type: known(media_type) }),
        Some("video") => {
            UserContent::Video(Video { data, media_type: known(media_type), ..Video::default() })
        }
        _ => {
            let media_type = known(media_type);
            UserContent::Document(Document { data, media_type, ..Document::default() })
        }
    })
}
