//! Filters `NO_REPLY` out of a streaming reply.
//!
//! The filter only finds the text that could still be cut, looking at each character once. Whether
//! it is cut is left to the rules for a whole reply, so the two cannot disagree.

use super::reply::{THOUGHT_OPENINGS, closes_thought, deliverable};
use super::token::{NO_REPLY, is_filler, is_word_break, opens_with_token, strip_prefix};

/// The silent JSON replies, less their whitespace.
const ENVELOPES: [&str; 2] = [r#""NO_REPLY""#, r#"{"action":"NO_REPLY"}"#];

/// A filter for a streaming reply, which never shows any part of a `NO_REPLY`.
///
/// However the reply is chunked, the pieces that come out add up to what [`deliverable`] returns
/// for the whole of it.
///
/// ```
/// use turnkeep::SilentFilter;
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
    opening: ReplyStart,
    envelope: Envelope,
    ending: Ending,
}

impl SilentFilter {
    /// Creates a filter for one reply.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the next chunk and returns the text that has become safe to show, which may be none.
    pub fn push(&mut self, chunk: &str) -> &str {
        let chunk = if self.text.is_empty() { chunk.trim_start() } else { chunk };
        for next in chunk.chars() {
            self.ending.step(next, self.text.len());
            self.envelope.step(next);
            self.text.push(next);
            self.opening.step(next, &self.text);
        }
        if self.is_holding() {
            return "";
        }
        let safe = self.ending.start.unwrap_or(self.text.len());
        let from = std::mem::replace(&mut self.shown, safe);
        &self.text[from..safe]
    }

    /// Returns whether the reply may yet turn out silent. Show no draft and no typing indicator
    /// meanwhile.
    pub fn is_holding(&self) -> bool {
        !matches!((&self.opening, &self.envelope), (ReplyStart::Visible, Envelope::RuledOut))
    }

    /// Ends the reply and returns what was held back but belongs to it.
    pub fn finish(self) -> String {
        let rest = deliverable(&self.text).and_then(|visible| visible.get(self.shown..));
        rest.unwrap_or_default().to_owned()
    }
}

/// A run of whitespace, punctuation and tokens, of which the last may be unfinished.
#[derive(Clone, Copy, Debug, Default)]
struct Run {
    /// How much of an unfinished token has come.
    matched: usize,
}

impl Run {
    /// Returns the run with one more character, or `None` if that character ends it.
    fn extend(self, next: char) -> Option<Self> {
        if NO_REPLY[self.matched..].starts_with(next.to_ascii_uppercase()) {
            Some(Self { matched: (self.matched + 1) % NO_REPLY.len() })
        } else {
            (self.matched == 0 && is_filler(next)).then_some(self)
        }
    }
}

/// The state of the check on whether the reply's start makes it silent.
#[derive(Clone, Debug)]
enum ReplyStart {
    /// The text from `start` is a run, or a prefix of a thought's tag.
    Undecided {
        start: usize,
        run: Option<Run>,
    },
    Thought,
    Silent,
    Visible,
}

impl Default for ReplyStart {
    fn default() -> Self {
        Self::at(0)
    }
}

impl ReplyStart {
    fn at(start: usize) -> Self {
        Self::Undecided { start, run: Some(Run::default()) }
    }

    /// Advances by one character. `text` already ends with `next`.
    fn step(&mut self, next: char, text: &str) {
        match *self {
            Self::Undecided { start, run } => {
                let (answer, run) = (&text[start..], run.and_then(|run| run.extend(next)));
                let begins = |tag: &&str| strip_prefix(tag, answer).is_some();
                *self = match THOUGHT_OPENINGS.into_iter().find(begins) {
                    Some(tag) if tag.len() == answer.len() => Self::Thought,
                    _ if answer.starts_with(char::is_whitespace) => Self::at(text.len()),
                    tag if tag.is_some() || run.is_some() => Self::Undecided { start, run },
                    // The run has ended, so no later text can change what the first word is.
                    _ if opens_with_token(answer) => Self::Silent,
                    _ => Self::Visible,
                };
            }
            Self::Thought if closes_thought(text) => *self = Self::at(text.len()),
            Self::Thought | Self::Silent | Self::Visible => {}
        }
    }
}

/// The state of the check on whether the reply can still be one of the [`ENVELOPES`].
#[derive(Clone, Debug)]
enum Envelope {
    /// Holds the text less its whitespace, which is a prefix of one.
    Prefix(String),
    /// An escape can spell anything, so only the whole reply can tell.
    Escaped,
    RuledOut,
}

impl Default for Envelope {
    fn default() -> Self {
        Self::Prefix(String::new())
    }
}

impl Envelope {
    fn step(&mut self, next: char) {
        match self {
            Self::Prefix(seen) if next == '\\' && !seen.is_empty() => *self = Self::Escaped,
            Self::Prefix(seen) if !next.is_whitespace() => {
                seen.push(next);
                if !ENVELOPES.iter().any(|envelope| strip_prefix(envelope, seen).is_some()) {
                    *self = Self::RuledOut;
                }
            }
            _ => {}
        }
    }
}

/// The end of the text that a final token could take with it: a run that begins at a word break.
#[derive(Clone, Copy, Debug, Default)]
struct Ending {
    start: Option<usize>,
    run: Run,
}

impl Ending {
    fn step(&mut self, next: char, offset: usize) {
        *self = match self.start.and(self.run.extend(next)) {
            Some(run) => Self { run, ..*self },
            None => Self { start: is_word_break(next).then_some(offset), run: Run::default() },
        };
    }
}
