//! Extracts standing rules from a summariser's answer, and verifies them against the user's words.

use crate::summarize::quote::{Quote, Speaker};
use crate::text::char_count;

const MOST_RULES: usize = 64;
const SHORTEST_RULE_CHARS: u64 = 4;
const LONGEST_RULE_CHARS: u64 = 600;

/// A change to the standing rules, verified against the user's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RuleChange {
    Given(String),
    Withdrawn {
        /// The sentence in which the user took a rule back.
        words: String,
        /// The rule, as the summariser recalls it.
        rule: String,
    },
}

impl RuleChange {
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Given(rule) => rule.len(),
            Self::Withdrawn { words, rule } => words.len() + rule.len(),
        }
    }

    pub(crate) fn apply(&self, rules: &mut Vec<String>) {
        match self {
            Self::Given(rule) => {
                rules.retain(|known| known != rule);
                rules.push(rule.clone());
            }
            Self::Withdrawn { words, rule } => {
                let is_named = |known: &String| {
                    char_count(rule) >= SHORTEST_RULE_CHARS && known.contains(rule)
                };
                match rules.iter().position(is_named) {
                    // A rule is no evidence of its own withdrawal.
                    Some(index) if rules[index] == *words => {}
                    Some(index) => drop(rules.remove(index)),
                    None if rules.is_empty() => {}
                    // The list says that later lines win, so the user's words can speak for themselves.
                    None => Self::Given(words.clone()).apply(rules),
                }
            }
        }
        rules.drain(..rules.len().saturating_sub(MOST_RULES));
    }
}

/// Takes the rule lines out of an answer. Returns the rest, and the changes that a user's message
/// in `chunk` bears out, in the order in which the user made them.
pub(crate) fn take_changes(answer: &str, chunk: &[Quote]) -> (String, Vec<RuleChange>) {
    let mut prose = Vec::new();
    let mut changes = Vec::new();
    let mut claims = 0;
    for line in answer.lines() {
        let Some((label, claim)) = line
            .trim_start_matches(['-', '*', ' '])
            .split_once(':')
            .filter(|(label, _)| matches!(*label, "RULE" | "WITHDRAWN"))
        else {
            prose.push(line);
            continue;
        };
        claims += 1;
        if claims <= MOST_RULES {
            changes.extend(verify(label, claim, chunk));
        }
    }
    changes.sort_by_key(|(place, _)| *place);
    (prose.join("\n").trim().to_owned(), changes.into_iter().map(|(_, change)| change).collect())
}

fn verify(label: &str, claim: &str, chunk: &[Quote]) -> Option<((usize, usize), RuleChange)> {
    let (words, ended) = claim.split_once("ENDS:").unwrap_or((claim, claim));
    let words = unquote(words);
    if char_count(&words) < SHORTEST_RULE_CHARS {
        return None;
    }
    let (index, offset, text) = chunk.iter().enumerate().rev().find_map(|(index, quote)| {
        let offset = (quote.from == Speaker::User).then(|| quote.text.find(&words))??;
        Some((index, offset, &quote.text))
    })?;
    let sentence = whole_sentence(text, offset, offset + words.len());
    let words = (char_count(sentence) <= LONGEST_RULE_CHARS).then(|| sentence.to_owned())?;
    let change = match label {
        "RULE" => RuleChange::Given(words),
        _ => RuleChange::Withdrawn { words, rule: unquote(ended) },
    };
    Some(((index, offset), change))
}

fn unquote(text: &str) -> String {
    let text = text.trim();
    serde_json::from_str(text)
        .unwrap_or_else(|_| text.trim_matches(['"', '“', '”', '`', '*', ' ']).to_owned())
}

/// Widens a quotation to the sentences that it is part of: "send mail" is word for word in
/// "never send mail" too.
fn whole_sentence(text: &str, start: usize, end: usize) -> &str {
    let from = sentence_ends(text).take_while(|offset| *offset <= start).last().unwrap_or(0);
    let to = sentence_ends(text).find(|offset| *offset >= end).unwrap_or(text.len());
    text[from..to].trim()
}

/// Returns the offset after each sentence's last character.
pub(crate) fn sentence_ends(text: &str) -> impl Iterator<Item = usize> {
    text.char_indices().filter_map(|(index, character)| {
        let end = index + character.len_utf8();
        let ends = match character {
            '\n' | '。' | '！' | '？' => true,
            '.' | '!' | '?' => text[end..].starts_with(char::is_whitespace),
            _ => false,
        };
        ends.then_some(end)
    })
}
