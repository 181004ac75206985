//! Token counts for texts, messages and tools, estimated or from the host's tokenizer.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use turnkeep_transcript::{MessageView, Part};

use super::media::{self, Rates, SEALED_CHARS_PER_TOKEN, USUAL_IMAGE};
use super::profile::Profile;
use crate::measure::Measure;

/// The role and delimiters around a message.
const MESSAGE_FRAME: u64 = 4;
/// The id and delimiters around a tool call, a result or a tool's definition.
const TOOL_FRAME: u64 = 12;

/// A host's exact token counter, for [`Estimator::exact`].
///
/// ```
/// use turnkeep::pruning::{Estimator, Tokenizer};
///
/// /// A model that reads raw bytes. A real tokenizer would return `encode(text).len()`.
/// struct Bytes;
///
/// impl Tokenizer for Bytes {
///     fn count(&self, text: &str) -> u64 {
///         text.len() as u64
///     }
/// }
///
/// assert_eq!(Estimator::exact(Bytes).text("héllo"), 6);
/// ```
pub trait Tokenizer: Send + Sync {
    /// Returns the number of tokens in a text, which must be the same on every call.
    fn count(&self, text: &str) -> u64;

    /// Returns the number of tokens in a base64 image. The default is 1,600.
    fn count_image(&self, base64: &str) -> u64 {
        let _ = base64;
        USUAL_IMAGE
    }
}

/// A token counter for texts, messages and tools. It is cheap to clone.
///
/// The default is cautious: it aims at Claude, which counts higher than OpenAI's encodings.
///
/// ```
/// use turnkeep_pruning::Estimator;
///
/// let greeting = "مرحبا بالعالم";
/// assert!(Estimator::for_model("gpt-4o").text(greeting) < Estimator::cl100k().text(greeting));
/// ```
#[derive(Clone)]
pub struct Estimator(Method);

/// An estimator's way of counting: a fitted profile, or the host's tokenizer.
#[derive(Clone)]
enum Method {
    Fitted(Profile, Rates),
    Exact { tokenizer: Arc<dyn Tokenizer>, serial: u64 },
}

impl Estimator {
    /// Creates an estimator for `o200k_base`: GPT-4o, GPT-4.1, GPT-5 and the o series.
    pub fn o200k() -> Self {
        Self(Method::Fitted(Profile::O200k, Rates::OpenAi))
    }

    /// Creates an estimator for `cl100k_base`: GPT-4 and GPT-3.5.
    pub fn cl100k() -> Self {
        Self(Method::Fitted(Profile::Cl100k, Rates::OpenAi))
    }

    /// Creates the estimator for a model such as `gpt-4o` or `openai/o3`, or else the default.
    ///
    /// | Profile | Models | An image |
    /// | --- | --- | --- |
    /// | `o200k` | GPT-4o, GPT-4.1, GPT-5, gpt-oss, the o series | 1,100 |
    /// | `cl100k` | GPT-4, GPT-3.5 | 1,100 |
    /// | default | All others: `cl100k` plus 25% on ASCII, and the dearer profile plus 10% on other scripts | 1,600 |
    pub fn for_model(model_id: &str) -> Self {
        let name = model_id.trim().to_ascii_lowercase();
        let name = name.rsplit('/').next().unwrap_or_default();
        let name =
            ["ft:", "openai."].iter().find_map(|lead| name.strip_prefix(lead)).unwrap_or(name);
        match name.as_bytes() {
            [b'o', b'1'..=b'9', ..] => Self::o200k(),
            _ if name.starts_with("chatgpt-") || name.starts_with("codex-") => Self::o200k(),
            _ if name.starts_with("gemini") => {
                Self(Method::Fitted(Profile::Cautious, Rates::Gemini))
            }
            [b'g', b'p', b't', b'-', version @ ..] => match version {
                [b'4', b'o' | b'.', ..] | [b'5'..=b'9', ..] | [b'o', b's', b's', ..] => {
                    Self::o200k()
                }
                [b'3' | b'4', ..] => Self::cl100k(),
                _ => Self::default(),
            },
            _ => Self::default(),
        }
    }

    /// Creates an estimator that counts with the host's tokenizer. Create it once and clone it: a
    /// message caches its size for each estimator that has measured it.
    pub fn exact(tokenizer: impl Tokenizer + 'static) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        Self(Method::Exact { tokenizer: Arc::new(tokenizer), serial })
    }

    /// Returns the tokens of a text, without message overhead.
    pub fn text(&self, text: &str) -> u64 {
        match &self.0 {
            Method::Fitted(profile, _) => profile.count(text),
            Method::Exact { tokenizer, .. } => tokenizer.count(text),
        }
    }

    /// Returns the tokens of a message, including its role and delimiters.
    pub fn message(&self, message: &impl MessageView) -> u64 {
        message.measured(self.measure().key(), || {
            let frame = MESSAGE_FRAME + message.tool_call_id().map_or(0, |_| TOOL_FRAME);
            message.parts().map(|part| self.part(part)).fold(frame, u64::saturating_add)
        })
    }

    /// Returns the total tokens of the messages.
    pub fn messages(&self, messages: &[impl MessageView]) -> u64 {
        messages.iter().map(|message| self.message(message)).fold(0, u64::saturating_add)
    }

    /// Returns the tokens of a system prompt, including its role and delimiters.
    pub fn system(&self, prompt: &str) -> u64 {
        if prompt.is_empty() { 0 } else { self.text(prompt).saturating_add(MESSAGE_FRAME) }
    }

    /// Returns the tokens that a tool's definition takes. `schema` is JSON text.
    pub fn tool(&self, name: &str, description: &str, schema: &str) -> u64 {
        self.framed_tool(&[name, description, schema])
    }

    /// Returns the tokens of one part of a message.
    pub fn part(&self, part: Part<'_>) -> u64 {
        let sealed = |data: &str| data.len() as u64 / SEALED_CHARS_PER_TOKEN;
        match part {
            Part::Text(text) => self.text(text),
            Part::Image { data, .. } => self.image(data),
            Part::Thinking { text, signature } => self.text(text).max(signature.map_or(0, sealed)),
            Part::RedactedThinking { data } => sealed(data),
            Part::ToolCall { name, arguments, .. } => self.framed_tool(&[name, arguments]),
            Part::Media { media_type, source, .. } => {
                let rates =
                    if let Method::Fitted(_, rates) = self.0 { rates } else { Rates::Cautious };
                rates.medium(media_type, source, |text| self.text(text))
            }
            Part::Provider { json, .. } => media::provider_content(json, &|text| self.text(text)),
            _ => 0,
        }
    }

    fn framed_tool(&self, texts: &[&str]) -> u64 {
        texts.iter().map(|text| self.text(text)).fold(TOOL_FRAME, u64::saturating_add)
    }

    fn image(&self, base64: &str) -> u64 {
        match &self.0 {
            Method::Fitted(_, rates) => rates.image(base64),
            Method::Exact { tokenizer, .. } => tokenizer.count_image(base64),
        }
    }

    fn measure(&self) -> Measure {
        match self.0 {
            Method::Fitted(profile, rates) => {
                Measure::FittedTokens(profile as u8 * 4 + rates as u8)
            }
            Method::Exact { serial, .. } => Measure::ExactTokens(serial),
        }
    }
}

impl Default for Estimator {
    fn default() -> Self {
        Self(Method::Fitted(Profile::Cautious, Rates::Cautious))
    }
}

/// Estimators are equal if they use the same profile, or are clones of one exact estimator.
impl PartialEq for Estimator {
    fn eq(&self, other: &Self) -> bool {
        self.measure().key() == other.measure().key()
    }
}

impl Eq for Estimator {}

impl fmt::Debug for Estimator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Method::Fitted(profile, _) => write!(formatter, "Estimator({profile:?})"),
            Method::Exact { .. } => formatter.write_str("Estimator(Exact)"),
        }
    }
}
