//! Token estimates for images, documents, recordings and a provider's own content.
//!
//! They stand only until the provider has counted the prompt, so they need to be near and not exact.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;
use serde_json::Value;
use turnkeep_transcript::MediaSource;
use turnkeep_transcript::internal::is_text_type;

/// Encrypted content is billed as the text inside it, not as its base64.
pub(super) const SEALED_CHARS_PER_TOKEN: u64 = 6;
pub(super) const USUAL_IMAGE: u64 = 1600;
/// Gemini's rates for a second of each. Other providers charge less, or take neither.
const AUDIO_SECOND: u64 = 32;
const VIDEO_SECOND: u64 = 263 + AUDIO_SECOND;
/// What a file is taken to hold if only its address or id is known.
const UNSEEN_PAGES: u64 = 4;
const UNSEEN_SECONDS: u64 = 60;
/// An image's size is within this many characters of its base64, behind any thumbnail.
const IMAGE_HEADER_CHARS: usize = 256 << 10;

/// A family of models that charges alike for media.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rates {
    /// Claude's, which are the highest.
    Cautious,
    OpenAi,
    Gemini,
}

impl Rates {
    /// Estimates an inline image. Claude charges for each square of 28 pixels, up to a limit.
    pub(super) fn image(self, base64: &str) -> u64 {
        let most = match self {
            Self::OpenAi => return 1100,
            Self::Cautious => 4784,
            Self::Gemini => 3354,
        };
        let header = decoded(&base64.as_bytes()[..base64.len().min(IMAGE_HEADER_CHARS)]);
        let squares = |side: usize| side.div_ceil(28) as u64;
        let area = imagesize::blob_size(&header)
            .map(|size| squares(size.width).saturating_mul(squares(size.height)));
        area.unwrap_or(0).clamp(USUAL_IMAGE, most)
    }

    /// Estimates any other medium. `text` counts the tokens of a text.
    pub(super) fn medium(
        self,
        media_type: &str,
        source: MediaSource<'_>,
        text: impl Fn(&str) -> u64,
    ) -> u64 {
        let base64 = match source {
            MediaSource::Base64(data) => Some(data.as_bytes()),
            _ => None,
        };
        let seconds = |bytes_a_second: u64| {
            base64.map_or(UNSEEN_SECONDS, |data| {
                (data.len() as u64 * 3 / 4).div_ceil(bytes_a_second.max(1000))
            })
        };
        let page = match self {
            Self::Cautious => 2300,
            Self::OpenAi => 1000,
            Self::Gemini => 560,
        };
        match (media_type.split('/').next(), base64) {
            (Some("image"), _) => self.image(""),
            (Some("audio"), data) => {
                AUDIO_SECOND * seconds(audio_byte_rate(data.unwrap_or_default()))
            }
            (Some("video"), _) => VIDEO_SECOND * seconds(250_000),
            (_, None) => page * UNSEEN_PAGES,
            (_, Some(data)) if is_text_type(media_type) => {
                text(&String::from_utf8_lossy(&decoded(data)))
            }
            (_, Some(data)) => page * pages(&decoded(data)),
        }
    }
}

fn decoded(base64: &[u8]) -> Vec<u8> {
    let digits: Vec<u8> =
        base64.iter().copied().filter(|digit| !digit.is_ascii_whitespace()).collect();
    STANDARD.decode(&digits[..digits.len() / 4 * 4]).unwrap_or_default()
}

/// Returns the bytes in a second of a recording: a WAV's own figure, or what is usual for its format.
fn audio_byte_rate(base64: &[u8]) -> u64 {
    match decoded(&base64[..base64.len().min(48)]).as_slice() {
        [b'O', b'g', b'g', b'S', ..] => 4000,
        [b'R', b'I', b'F', b'F', header @ ..] => header
            .get(24..)
            .and_then(<[u8]>::first_chunk)
            .map_or(32_000, |rate| u32::from_le_bytes(*rate).into()),
        _ => 16_000,
    }
}

/// Counts a PDF's pages. Where they are listed in compressed form, and in other formats, its size must do.
fn pages(file: &[u8]) -> u64 {
    let is_page = |at: &usize| {
        let value = file[at + "/Type".len()..].trim_ascii_start();
        value
            .strip_prefix(b"/Page")
            .is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphabetic))
    };
    match memmem::find_iter(file, "/Type").filter(is_page).count() {
        0 => (file.len() as u64).div_ceil(100_000).max(1),
        listed => listed as u64,
    }
}

/// Estimates a provider's own content by the strings in it. `text` counts the tokens of a text.
pub(super) fn provider_content(json: &str, text: &impl Fn(&str) -> u64) -> u64 {
    serde_json::from_str(json).map_or_else(|_| text(json), |content| value("", &content, text))
}

fn value(name: &str, content: &Value, text: &impl Fn(&str) -> u64) -> u64 {
    match content {
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| value(name, field, text) + 1).sum()
        }
        Value::Array(list) => list.iter().map(|element| value(name, element, text)).sum(),
        Value::String(data) if data.len() > 200 && !data.contains([' ', '\n']) => {
            let sealed = data.len() as u64 / SEALED_CHARS_PER_TOKEN;
            // Any other long word is a file, such as a generated image.
            if name.contains("encrypted") { sealed } else { sealed.min(USUAL_IMAGE) }
        }
        Value::String(words) => text(words),
        _ => 1,
    }
}
