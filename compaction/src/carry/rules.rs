//! Extracts standing rules from a summariser's answer, and verifies them against the user's words.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::HashSet;

use turnkeep_pruning::Estimator;

use crate::summarize::cues::{Statement, score, statements};
use crate::summarize::own_words::OwnWords;
use crate::summarize::quote::{Quote, Speaker};
use crate::summarize::retraction::{Bearing, bearing};
use crate::text::{char_count, excerpt, sentences};

/// The labels of an answer's rule lines. Only the extractive summariser guesses.
pub(crate) const RULE: &str = "RULE";
pub(crate) const GUESS: &str = "LIKELY RULE";
const WITHDRAWN: &str = "WITHDRAWN";
pub(crate) const RETRACTED: &str = "LIKELY WITHDRAWN";
/// More rules than a summary has room to show.
pub(crate) const MOST_RULES: usize = 256;
/// The room for all guessed rules together.
const GUESS_TOKENS: u64 = 500;
const SHORTEST_RULE_CHARS: u64 = 4;
const LONGEST_RULE_CHARS: u64 = 2_000;

/// A change to the standing rules, verified against the user's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RuleChange {
    Given(String),
    /// A statement that reads like a rule, which is kept while there is room for it.
    Guessed(String),
    Withdrawn {
        /// The sentence in which the user took a rule back.
        words: String,
        /// The rule, as the summariser recalls it.
        rule: String,
    },
    /// A sentence that reads as if it took back some rule.
    Retracted(String),
}

impl RuleChange {
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Given(text) | Self::Guessed(text) | Self::Retracted(text) => text.len(),
            Self::Withdrawn { words, rule } => words.len() + rule.len(),
        }
    }

    fn apply(&self, rules: &mut Vec<String>, guesses: &mut Vec<String>) {
        match self {
            Self::Given(rule) | Self::Guessed(rule) => {
                let was_sure = rules.contains(rule) && !guesses.contains(rule);
                rules.retain(|known| known != rule);
                guesses.retain(|known| known != rule);
                rules.push(rule.clone());
                if matches!(self, Self::Guessed(_)) && !was_sure {
                    guesses.push(rule.clone());
                }
            }
            Self::Withdrawn { words, rule } => {
                let is_named = |known: &String| {
                    char_count(rule) >= SHORTEST_RULE_CHARS
                        && known.contains(rule)
                        && may_withdraw(words, known)
                };
                match rules.iter().position(is_named) {
                    // A rule is no evidence of its own withdrawal.
                    Some(index) if rules[index] == *words => {}
                    Some(index) => drop(rules.remove(index)),
                    None if rules.is_empty() => {}
                    // The list says that later lines win, so the user's words can speak for themselves.
                    None => Self::Given(words.clone()).apply(rules, guesses),
                }
            }
            Self::Retracted(words) => {
                let said = attribution(words).1;
                let affected = rules.iter().enumerate().filter_map(|(index, known)| {
                    let is_other = !known.contains(said) && may_withdraw(words, known);
                    Some((bearing(said, attribution(known).1).filter(|_| is_other)?, index))
                });
                let Some((bearing, index)) = affected.max() else { return };
                // Cues can be wrong, so the user's words always stay, and last as long as the rule would.
                let is_sure = !guesses.contains(&rules[index]);
                if let Bearing::Ends(_) = bearing {
                    rules.remove(index);
                }
                let kept = if is_sure { Self::Given } else { Self::Guessed };
                kept(words.clone()).apply(rules, guesses);
            }
        }
    }
}

/// Returns whether the speaker of `words` may take a rule back. One member of a group cannot do so for another.
fn may_withdraw(words: &str, rule: &str) -> bool {
    let (owner, speaker) = (attribution(rule).0, attribution(words).0);
    owner.is_none() || speaker.is_none() || owner == speaker
}

/// Applies changes to `rules`, of which `guesses` are the guessed ones. A guess never displaces a
/// rule that is sure.
pub(crate) fn apply_changes(
    changes: &[RuleChange],
    rules: &mut Vec<String>,
    guesses: &mut Vec<String>,
) {
    changes.iter().for_each(|change| change.apply(rules, guesses));
    guesses.retain(|guess| rules.contains(guess));
    let room = MOST_RULES.saturating_sub(rules.len().saturating_sub(guesses.len()));
    let kept: Vec<String> =
        best_guesses(guesses.iter().map(String::as_str)).take(room).map(str::to_owned).collect();
    rules.retain(|rule| kept.contains(rule) || !guesses.contains(rule));
    guesses.retain(|guess| kept.contains(guess));
    rules.drain(..rules.len().saturating_sub(MOST_RULES));
}

/// Returns the guesses that have room, of those given oldest first. The strongest come first, and
/// of equals the newest.
pub(crate) fn best_guesses<'a>(
    guesses: impl DoubleEndedIterator<Item = &'a str>,
) -> impl Iterator<Item = &'a str> {
    let mut seen = HashSet::new();
    let mut ranked: Vec<&str> = guesses.rev().filter(|guess| seen.insert(*guess)).collect();
    ranked.sort_by_cached_key(|guess| weakness(guess));
    let (estimator, mut free) = (Estimator::default(), GUESS_TOKENS);
    ranked.into_iter().filter(move |guess| {
        free.checked_sub(estimator.text(guess) + 1).inspect(|left| free = *left).is_some()
    })
}

/// Returns a key that sorts the strongest guess first.
pub(crate) fn weakness(guess: &str) -> Reverse<u8> {
    Reverse(score(attribution(guess).1))
}

/// Returns a rule as it is stored: after its sender's label, if it has one.
fn attributed(quote: &Quote, words: &str) -> String {
    match &quote.sender {
        // On one line, so that no part of it passes for another member's rule.
        Some(sender) => format!("{sender}: {}", excerpt(words, LONGEST_RULE_CHARS)),
        None => words.to_owned(),
    }
}

/// Splits a stored rule into its sender's id and their words.
pub(super) fn attribution(rule: &str) -> (Option<&str>, &str) {
    let split = rule.split_once("): ").and_then(|(label, words)| {
        let (name, id) = label.split_once('(')?;
        (!name.contains(':') && !id.contains(' ')).then_some((Some(id), words))
    });
    split.unwrap_or((None, rule))
}

/// Returns the label and the rest of a line that names a rule.
pub(crate) fn claim_of(line: &str) -> Option<(&str, &str)> {
    let claim = line.trim_start_matches(['-', '*', ' ']).split_once(':');
    claim.filter(|(label, _)| [RULE, GUESS, WITHDRAWN, RETRACTED].contains(label))
}

/// Takes the rule lines out of an answer. Returns the rest, and the changes that a user's message
/// in `chunk` bears out, in the order in which the user made them.
pub(crate) fn take_changes(answer: &str, chunk: &[Quote]) -> (String, Vec<RuleChange>) {
    let prose: Vec<&str> = answer.lines().filter(|line| claim_of(line).is_none()).collect();
    let claims = answer.lines().filter_map(claim_of).take(MOST_RULES);
    let messages: Vec<UserMessage> = chunk
        .iter()
        .filter(|quote| quote.from == Speaker::User)
        .map(|quote| UserMessage { quote, statements: OnceCell::new() })
        .collect();
    let mut changes: Vec<_> =
        claims.flat_map(|(label, claim)| verify(label, claim, &messages)).collect();
    changes.sort_by_key(|(place, _)| *place);
    (prose.join("\n").trim().to_owned(), changes.into_iter().map(|(_, change)| change).collect())
}

/// A user's message, with its statements once they are needed.
struct UserMessage<'a> {
    quote: &'a Quote,
    statements: OnceCell<Vec<Statement<'a>>>,
}

impl UserMessage<'_> {
    /// Returns whether the words are a whole statement of the user's own, and not a quotation.
    fn states(&self, words: &str) -> bool {
        let found = self.statements.get_or_init(|| statements(self.quote.whole_text()));
        found.iter().any(|statement| statement.text == words)
    }

    /// Returns whether the sentence at an offset is more than a quotation or a piece of code.
    fn is_own_sentence(&self, offset: usize) -> bool {
        let own = OwnWords::unquoted(self.quote.whole_text());
        own.sentences().any(|sentence| sentence.range.contains(&offset))
    }
}

/// Returns the changes that a claim stands for, each with its place in the messages.
fn verify(label: &str, claim: &str, messages: &[UserMessage]) -> Vec<((usize, usize), RuleChange)> {
    let split = claim.split_once("ENDS:").filter(|_| label == WITHDRAWN);
    let (words, ended) = split.unwrap_or((claim, claim));
    let words = unquote(words);
    if char_count(&words) < SHORTEST_RULE_CHARS {
        return Vec::new();
    }
    let mentions = messages.iter().enumerate().rev().filter_map(|(index, message)| {
        Some(((index, message.quote.whole_text().find(&words)?), message))
    });
    // It is the rule of each member who stated it, and not of one who only quoted it later.
    let mut senders = HashSet::new();
    let mut found: Vec<_> = mentions
        .clone()
        .filter(|(_, message)| message.states(&words) && senders.insert(&message.quote.sender))
        .map(|(place, message)| (place, attributed(message.quote, &words)))
        .take(if [WITHDRAWN, RETRACTED].contains(&label) { 1 } else { MOST_RULES })
        .collect();
    if found.is_empty() && label != GUESS {
        let own = mentions.filter(|((_, at), message)| message.is_own_sentence(*at));
        found.extend(own.take(1).filter_map(|(place, message)| {
            let sentence =
                whole_sentence(message.quote.whole_text(), place.1, place.1 + words.len());
            (char_count(sentence) <= LONGEST_RULE_CHARS)
                .then(|| (place, attributed(message.quote, sentence)))
        }));
    }
    let change = |words| match label {
        RULE => RuleChange::Given(words),
        GUESS => RuleChange::Guessed(words),
        RETRACTED => RuleChange::Retracted(words),
        _ => RuleChange::Withdrawn { words, rule: unquote(ended) },
    };
    found.into_iter().map(|(place, words)| (place, change(words))).collect()
}

fn unquote(text: &str) -> String {
    let text = text.trim();
    serde_json::from_str(text)
        .unwrap_or_else(|_| text.trim_matches(['"', '“', '”', '`', '*', ' ']).to_owned())
}

/// Widens a quotation to the sentences that it is part of: "send mail" is word for word in
/// "never send mail" too.
fn whole_sentence(text: &str, start: usize, end: usize) -> &str {
    let mut touched = sentences(text)
        .skip_while(|sentence| sentence.end <= start)
        .take_while(|sentence| sentence.start < end);
    let first = touched.next().unwrap_or(start..end);
    &text[first.start..touched.last().map_or(first.end, |last| last.end)]
}
