//! Checks one image's type and size, and calls the host's resizer. Only headers are read.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use imagesize::ImageType;
use turnkeep_transcript::Block;

use super::repair::{Findings, RepairKind};
use super::target::Target;
use crate::model::Api;
use crate::quirks::Quirk;

/// Larger images cost more tokens than they give detail.
const RESIZED_SIDE: u32 = 1200;
const RESIZED_BYTES: u64 = 3_750_000;

pub(super) const TEXT_ONLY_NOTE: &str = "[image omitted: this model does not read images]";
const CORRUPT_NOTE: &str = "[image omitted: corrupted base64 payload]";
const FORMAT_NOTE: &str = "[image omitted: unsupported format]";
const SIZE_NOTE: &str = "[image omitted: too large for this model]";

/// A host's hook to shrink or convert images, which this library never decodes itself.
///
/// Without one, an image that the provider would refuse is replaced by a note.
///
/// It is asked about each image that is over 1200 px or would be refused.
///
/// ```
/// use turnkeep::providers::{ImageResizer, ResizeRequest};
/// # fn thumbnail_jpeg(_file: &[u8], _max_side: u32) -> Option<Vec<u8>> { None }
///
/// struct Thumbnails;
///
/// impl ImageResizer for Thumbnails {
///     fn resize(&self, request: ResizeRequest<'_>) -> Option<Vec<u8>> {
///         // `thumbnail_jpeg` stands for a call to your image library.
///         let jpeg = thumbnail_jpeg(request.bytes(), request.max_side())?;
///         (jpeg.len() as u64 <= request.max_bytes()).then_some(jpeg)
///     }
/// }
/// ```
pub trait ImageResizer: Send + Sync {
    /// Returns a PNG or JPEG within the request's limits, or `None` if it cannot.
    ///
    /// It should return the same bytes for the same image, or the provider's cache is lost at each
    /// restart. It runs on the caller's task, and its result is cached.
    fn resize(&self, request: ResizeRequest<'_>) -> Option<Vec<u8>>;
}

/// A request to resize an image that is too large, or in a format that the provider rejects.
#[derive(Clone, Copy, Debug)]
pub struct ResizeRequest<'a> {
    bytes: &'a [u8],
    media_type: &'a str,
}

impl<'a> ResizeRequest<'a> {
    /// Returns the bytes of the image file.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Returns the media type that was stored with the image.
    pub fn media_type(&self) -> &'a str {
        self.media_type
    }

    /// Returns the maximum length of the new image's longer side, in pixels.
    pub fn max_side(&self) -> u32 {
        RESIZED_SIDE
    }

    /// Returns the maximum size of the new file, in bytes.
    pub fn max_bytes(&self) -> u64 {
        RESIZED_BYTES
    }
}

/// Returns what to send in place of an image, or `None` if it can go as it is.
pub(super) fn replacement(
    media_type: &str,
    data: &str,
    target: &Target,
    resizer: Option<&dyn ImageResizer>,
    findings: &mut Findings,
) -> Option<Block> {
    let Some(bytes) = decode(data) else {
        findings.note(RepairKind::ImageOmitted);
        return Some(Block::text(CORRUPT_NOTE));
    };
    let verdict = accepted_type(&bytes, target);
    if let Some(resizer) = resizer
        && (verdict.is_err() || longest_side(&bytes) > RESIZED_SIDE as usize)
        && let Some(resized) = resizer.resize(ResizeRequest { bytes: &bytes, media_type })
        && let Ok(resized_type) = accepted_type(&resized, target)
    {
        findings.note(RepairKind::ImageResized);
        return Some(Block::image(resized_type, STANDARD.encode(resized)));
    }
    match verdict {
        Ok(actual) if actual == media_type && data.len() == base64_length(&bytes) => None,
        Ok(actual) => {
            findings.note(RepairKind::ImageCorrected);
            Some(Block::image(actual, STANDARD.encode(bytes)))
        }
        Err(note) => {
            findings.note(RepairKind::ImageOmitted);
            Some(Block::text(note))
        }
    }
}

pub(super) fn longest_side_of_base64(data: &str) -> usize {
    decode(data).map_or(0, |bytes| longest_side(&bytes))
}

/// Returns the image's true media type, or the note that says why the API would refuse it.
fn accepted_type(bytes: &[u8], target: &Target) -> Result<&'static str, &'static str> {
    let api = target.api();
    let media_type = match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xFF, 0xD8, 0xFF, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', ..] if api != Api::Gemini => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return Err(FORMAT_NOTE),
    };
    let (longest_base64, most_pixels) = match api {
        Api::AnthropicMessages if target.has(Quirk::LargeImages) => (10_000_000, 8000),
        Api::AnthropicMessages => (5 << 20, 8000),
        Api::BedrockConverse => (5_000_000, 8000),
        _ => (20_000_000, usize::MAX),
    };
    let fits = base64_length(bytes) <= longest_base64 && longest_side(bytes) <= most_pixels;
    if fits { Ok(media_type) } else { Err(SIZE_NOTE) }
}

/// Returns the longer side in pixels, or zero if the header does not state it.
fn longest_side(bytes: &[u8]) -> usize {
    let is_png = matches!(imagesize::image_type(bytes), Ok(ImageType::Png));
    if is_png && bytes.get(12..16) != Some(b"IHDR") {
        return 0;
    }
    imagesize::blob_size(bytes).map_or(0, |size| size.width.max(size.height))
}

pub(super) fn decode(data: &str) -> Option<Vec<u8>> {
    let unwrapped = || STANDARD.decode(data.split_ascii_whitespace().collect::<String>());
    STANDARD.decode(data).or_else(|_| unwrapped()).ok()
}

pub(super) fn base64_length(bytes: &[u8]) -> usize {
    bytes.len().div_ceil(3) * 4
}
