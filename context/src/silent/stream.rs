use super::reply::{NO_REPLY, THOUGHT_OPENINGS, closes_thought, deliverable, strip_prefix};

/// The silent JSON replies, less their whitespace.
const ENVELOPES: [&str; 2] = [r#""NO_REPLY""#, r#"{"action":"NO_REPLY"}"#];

/// Filters a reply as it streams, so that no part of a `NO_REPLY` is ever shown.
///
/// However the reply is chunked, the pieces that come out add up to what [`deliverable`] gives
/// for the whole of it.
///
/// ```
/// use turnkeep_context::SilentFilter;
///
/// let mut filter = SilentFilter::new();
/// assert_eq!(filter.push("No"), "");
/// assert_eq!(filter.push(", thanks. NO_"), "No, thanks.");
/// assert_eq!(filter.push("REPLY"), "");
/// assert_eq!(filter.finish(), "");
/// ```
#[derive(Clone, Debug, Default)]
pub struct SilentFilter {
    /// The reply so far, less leading whitespace.
    text: String,
    shown: usize,
    opening: Opening,
    ending: Ending,
}

impl SilentFilter {
    /// A filter for one reply.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the next chunk and returns the text that has become safe to show, which may be none.
    pub fn push(&mut self, chunk: &str) -> &str {
        let chunk = if self.text.is_empty() { chunk.trim_start() } else { chunk };
        for next in chunk.chars() {
            self.ending = self.ending.step(next, self.text.len());
            self.text.push(next);
            self.opening.step(next, &self.text);
        }
        if self.is_holding() {
            return "";
        }
        let safe = self.ending.start().unwrap_or(self.text.len());
        let from = std::mem::replace(&mut self.shown, safe);
        &self.text[from..safe]
    }

    /// Whether the reply may yet turn out silent. Show no draft and no typing indicator meanwhile.
    pub fn is_holding(&self) -> bool {
        !matches!(self.opening, Opening::Visible)
    }

    /// Ends the reply and returns what was held back but belongs to it.
    pub fn finish(self) -> String {
        let rest = deliverable(&self.text).and_then(|visible| visible.get(self.shown..));
        rest.unwrap_or_default().to_owned()
    }
}

/// How far the start of the reply has gone towards making it silent.
#[derive(Clone, Debug)]
enum Opening {
    /// The text from this offset is a prefix of the token or of a thought's tag.
    Word(usize),
    Thought,
    /// Holds the text less its whitespace, which is a prefix of an envelope.
    Json(String),
    /// Only the whole reply can tell.
    Undecided,
    Visible,
}

impl Default for Opening {
    fn default() -> Self {
        Self::Word(0)
    }
}

impl Opening {
    /// `text` already ends with `next`.
    fn step(&mut self, next: char, text: &str) {
        match self {
            Self::Word(_) if matches!(text, "\"" | "{") => *self = Self::Json(text.to_owned()),
            Self::Word(start) => *self = Self::from_word(text, *start),
            Self::Thought if closes_thought(text) => *self = Self::Word(text.len()),
            // An escape can spell anything.
            Self::Json(_) if next == '\\' => *self = Self::Undecided,
            Self::Json(seen) if !next.is_whitespace() => {
                seen.push(next);
                if !ENVELOPES.iter().any(|envelope| strip_prefix(envelope, seen).is_some()) {
                    *self = Self::Visible;
                }
            }
            _ => {}
        }
    }

    fn from_word(text: &str, start: usize) -> Self {
        let word = &text[start..];
        let begins = |whole: &str| strip_prefix(whole, word).is_some();
        if word.trim_start().is_empty() {
            Self::Word(text.len())
        } else if word.eq_ignore_ascii_case(NO_REPLY) {
            Self::Undecided
        } else if THOUGHT_OPENINGS.iter().any(|tag| word.eq_ignore_ascii_case(tag)) {
            Self::Thought
        } else if begins(NO_REPLY) || THOUGHT_OPENINGS.into_iter().any(begins) {
            Self::Word(start)
        } else {
            Self::Visible
        }
    }
}

/// The end of the text that would be cut if it became a final token: whitespace, stars, the
/// token, whitespace. `start` is where it begins.
#[derive(Clone, Copy, Debug, Default)]
enum Ending {
    #[default]
    None,
    Spaces {
        start: usize,
    },
    Stars {
        start: usize,
    },
    Token {
        start: usize,
        matched: usize,
    },
    AfterToken {
        start: usize,
        token_end: usize,
    },
}

impl Ending {
    fn start(self) -> Option<usize> {
        match self {
            Self::None => None,
            Self::Spaces { start }
            | Self::Stars { start }
            | Self::Token { start, .. }
            | Self::AfterToken { start, .. } => Some(start),
        }
    }

    fn step(self, next: char, offset: usize) -> Self {
        if next.is_whitespace() {
            return match self {
                Self::Spaces { .. } | Self::AfterToken { .. } => self,
                Self::Token { start, matched } if matched == NO_REPLY.len() => {
                    Self::AfterToken { start, token_end: offset }
                }
                _ => Self::Spaces { start: offset },
            };
        }
        let (start, matched) = match self {
            Self::None => (None, 0),
            Self::Spaces { start } | Self::Stars { start } => (Some(start), 0),
            Self::AfterToken { token_end, .. } => (Some(token_end), 0),
            Self::Token { start, matched } => (Some(start), matched),
        };
        if next == '*' {
            return Self::Stars { start: start.filter(|_| matched == 0).unwrap_or(offset) };
        }
        match start {
            Some(start) if NO_REPLY[matched..].starts_with(next.to_ascii_uppercase()) => {
                Self::Token { start, matched: matched + 1 }
            }
            _ => Self::None,
        }
    }
}
