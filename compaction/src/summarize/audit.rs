//! The audit of a summary in safeguard mode.

use std::collections::HashSet;

use turnkeep_pruning::Estimator;
use turnkeep_transcript::{MessageView, Role};

use crate::content::text_of;
use crate::error::Flaw;
use crate::summarize::phrases::is_unspaced;
use crate::summarize::quote::{Quote, Speaker, to_json};
use crate::text::{excerpt, fit_head, head, largest_fitting};

pub(crate) const HEADINGS: [&str; 5] = [
    "## Decisions",
    "## Open TODOs",
    "## Constraints/Rules",
    "## Pending user asks",
    "## Exact identifiers",
];
const RECENT_MESSAGES: usize = 10;
const MOST_IDENTIFIERS: usize = 12;
const MOST_KEYWORDS: usize = 12;
const LONGEST_IDENTIFIER: usize = 300;
const REQUEST_CHARS: u64 = 400;
const STOP_WORDS: &str = "a about after again all also an and any are as at be been but by can could \
    did do does for from had has have he her here him his how i if in into is it its just let me my \
    no not now of ok okay on or our please she should so some than thanks that the their them then there \
    these they this those to too up us was we were what when where which who why will with would yes \
    you your al con de del el en es la las los para por que un una y au avec ce des du est et je le les \
    pour une das dem den der die ein eine ich ist mit und zu в и на не с что это";

/// A checklist of what a summary must hold. The summariser is shown the same list, so an audit asks
/// for nothing that it was not told.
#[derive(Clone, Debug)]
pub(crate) struct Audit {
    identifiers: Vec<String>,
    request: String,
}

impl Audit {
    /// Creates the checklist. The identifiers and the request each take at most `limit` tokens: a
    /// small summary cannot be made to hold more than fits in it.
    pub(crate) fn new(
        messages: &[impl MessageView],
        is_strict: bool,
        limit: u64,
        estimator: &Estimator,
    ) -> Self {
        let fits = |text: &str| estimator.text(&to_json(&text)) <= limit;
        let recent = &messages[messages.len().saturating_sub(RECENT_MESSAGES)..];
        let mut identifiers = if is_strict { first_identifiers(recent) } else { Vec::new() };
        identifiers.truncate(largest_fitting(identifiers.len(), |count| {
            fits(&identifiers[..count].join(" "))
        }));

        let latest = messages.iter().rfind(|message| message.role() == Role::User);
        let request = excerpt(&latest.map(text_of).unwrap_or_default(), REQUEST_CHARS);
        Self { identifiers, request: fit_head(&request, fits).to_owned() }
    }

    pub(crate) fn quotes(&self) -> impl Iterator<Item = Quote> {
        [
            Quote::new(Speaker::KeepExact, self.identifiers.join(" ")),
            Quote::new(Speaker::LatestRequest, &self.request),
        ]
        .into_iter()
        .filter(|quote| !quote.text.is_empty())
    }

    pub(crate) fn check(&self, summary: &str) -> Result<(), Flaw> {
        let lines: HashSet<&str> = summary.lines().map(str::trim).collect();
        let headings = HEADINGS.iter().filter(|heading| !lines.contains(*heading)).count();

        let lower = summary.to_lowercase();
        let holds = |identifier: &str| {
            summary.contains(identifier)
                || (is_hex(identifier) && lower.contains(&identifier.to_lowercase()))
        };
        let identifiers = self.identifiers.iter().filter(|identifier| !holds(identifier)).count();

        let wanted = keywords(&self.request);
        let said: HashSet<String> = words(&lower).into_iter().collect();
        let needed: usize = if wanted.len() < 3 { wanted.len().min(1) } else { 2 };
        let keywords =
            needed.saturating_sub(wanted.iter().filter(|word| said.contains(*word)).count());

        match (headings, identifiers, keywords) {
            (0, 0, 0) => Ok(()),
            _ => Err(Flaw::Audit { headings, identifiers, keywords }),
        }
    }
}

pub(crate) fn empty_headings() -> String {
    HEADINGS.map(|heading| format!("{heading}\nNone.")).join("\n\n")
}

fn first_identifiers(messages: &[impl MessageView]) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    for message in messages {
        for identifier in identifiers(&text_of(message)) {
            if found.len() == MOST_IDENTIFIERS {
                return found;
            }
            if !found.iter().any(|known| known == identifier) {
                found.push(identifier.to_owned());
            }
        }
    }
    found
}

/// Finds URLs, paths, `host:port` pairs, and runs of eight hex digits or six decimal ones.
pub(crate) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| {
        !character.is_ascii_graphic() || "\"'`<>()[]{},;|*".contains(character)
    })
    .map(|word| word.trim_end_matches(['.', ':', '!', '?']))
    .filter(|word| word.len() <= LONGEST_IDENTIFIER)
    .flat_map(|word| {
        let is_whole = is_address(word);
        word.split(move |character: char| !is_whole && !character.is_ascii_alphanumeric())
            .filter(move |run| is_whole || is_hex(run) || is_number(run))
    })
}

fn is_hex(word: &str) -> bool {
    word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_number(word: &str) -> bool {
    word.len() >= 6 && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_address(word: &str) -> bool {
    let has_name = word.bytes().any(|byte| byte.is_ascii_alphabetic());
    let is_url =
        word.split_once("://").is_some_and(|(scheme, rest)| !scheme.is_empty() && !rest.is_empty());
    // One slash alone is as likely to be "and/or", or a command such as "/new".
    let is_path = has_name
        && !word.starts_with("//")
        && (word.matches('/').count() >= 2
            || (word.contains('/') && word.contains('.'))
            || word.contains(":\\"));
    let is_endpoint = word.rsplit_once(':').is_some_and(|(host, port)| {
        (has_name || host.contains('.')) && port.len() >= 2 && port.parse::<u16>().is_ok()
    });
    is_url || is_path || is_endpoint
}

fn keywords(request: &str) -> Vec<String> {
    let mut seen: HashSet<String> = STOP_WORDS.split_whitespace().map(str::to_owned).collect();
    let mut keywords = words(&request.to_lowercase());
    keywords.retain(|word| head(word, 1).len() < word.len() && seen.insert(word.clone()));
    keywords.truncate(MOST_KEYWORDS);
    keywords
}

/// Splits text into words. In scripts that are written without spaces, each pair of neighbouring
/// characters is a word.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in text.split(|character: char| !character.is_alphanumeric()) {
        let characters: Vec<char> = run.chars().collect();
        for piece in characters.chunk_by(|left, right| is_unspaced(*left) == is_unspaced(*right)) {
            let width = if is_unspaced(piece[0]) { piece.len().min(2) } else { piece.len() };
            words.extend(piece.windows(width).map(String::from_iter));
        }
    }
    words
}
