//! The extractive summariser, which picks excerpts and needs no model.

use std::collections::HashSet;

use serde_json::Value;
use turnkeep_pruning::Estimator;

use crate::carry::rules::{GUESS, MOST_RULES, RETRACTED, RULE, best_guesses};
use crate::content::user_label;
use crate::summarize::audit::{HEADINGS, identifiers};
use crate::summarize::cues::statements;
use crate::summarize::exchange::{SummaryReply, SummaryRequest};
use crate::summarize::instructions::RECORD_OPENING;
use crate::summarize::quote::{Quote, Speaker};
use crate::summarize::retraction::retractions;
use crate::text::{excerpt, excerpt_ends};

pub(crate) const LABEL: &str = "[Extractive summary: excerpts picked without a model]";
const NOTHING: &str = "None.";
const SEE_RULES: &str = "Any are listed below.";
const USER: &str = "- User";
const LATEST: &str = "- Latest user message, which may be done: ";
const IDENTIFIERS: &str = "- Identifiers: ";
const STATEMENT_CHARS: u64 = 160;
const TOOL_CHARS: u64 = 80;
const ERROR_CHARS: u64 = 160;
const EARLIER_CHARS: u64 = 280;
/// Most turn out to be about no rule, so they must leave room for the guesses.
const MOST_RETRACTIONS: usize = 16;

impl SummaryRequest {
    /// Answers the request with excerpts of its history, labelled as such. It is a poor summary,
    /// but it needs no model, stays within the length asked for, and passes the safeguard audit.
    /// It names as standing rules the user's own sentences that read like a rule or a preference,
    /// and those that take one back.
    pub fn extract(&self) -> SummaryReply {
        let mut notes = Notes::default();
        match self.user.strip_prefix(RECORD_OPENING) {
            Some(record) => {
                let quotes = record.lines().filter_map(|line| serde_json::from_str(line).ok());
                quotes.for_each(|quote| notes.read(&quote));
            }
            None => notes.read(&Quote::new(Speaker::EarlierSummary, &self.user)),
        }
        let spare_tokens = self.max_output_tokens.saturating_sub(self.target_tokens);
        let named = notes.name_rules(spare_tokens);
        SummaryReply::new(notes.write(self.target_tokens, self.wants_headings) + &named)
    }
}

/// The candidate lines of an extractive summary, oldest first.
#[derive(Default)]
struct Notes {
    events: Vec<String>,
    /// The user's outright orders, and their other statements that read like rules.
    orders: Vec<String>,
    guesses: Vec<String>,
    retractions: Vec<String>,
    identifiers: Vec<String>,
    required_identifiers: Option<String>,
    required_request: Option<String>,
}

impl Notes {
    fn read(&mut self, quote: &Quote) {
        let text = quote.text.as_str();
        let tool = quote.tool.as_deref().unwrap_or("a tool");
        let event = |label: &str, chars| format!("{label}{}", excerpt(text, chars));
        match quote.from {
            Speaker::User => {
                let label = format!("- {}: ", user_label(quote.sender.as_deref()));
                self.events.push(event(&label, STATEMENT_CHARS));
                for statement in statements(text) {
                    // A later piece may be inside a paste. A guess is checked against the whole message.
                    let is_order = statement.is_firm && !quote.continued;
                    let list = if is_order { &mut self.orders } else { &mut self.guesses };
                    list.push(statement.text.to_owned());
                }
                self.retractions.extend(retractions(text).into_iter().map(str::to_owned));
                self.identifiers
                    .extend(identifiers(text).map(|found| format!("{IDENTIFIERS}{found}")));
            }
            Speaker::Assistant => self.events.push(event("- Assistant: ", STATEMENT_CHARS)),
            Speaker::Shell => self.events.push(event("- Shell: ", TOOL_CHARS)),
            Speaker::Host => self.events.push(event("- Host: ", STATEMENT_CHARS)),
            Speaker::ToolCall => self.events.push(event(&format!("- Called {tool}: "), TOOL_CHARS)),
            Speaker::ToolError => self
                .events
                .push(format!("- Error from {tool}: {}", excerpt_ends(text, ERROR_CHARS))),
            Speaker::EarlierSummary => text.lines().for_each(|line| self.reread(line.trim())),
            Speaker::KeepExact => self.required_identifiers = Some(format!("{IDENTIFIERS}{text}")),
            Speaker::LatestRequest => self.required_request = Some(format!("{LATEST}{text}")),
            Speaker::ToolResult | Speaker::StandingRule => {}
        }
    }

    /// Takes up a line of an earlier summary, ours or a model's.
    fn reread(&mut self, line: &str) {
        let is_frame = line.starts_with(['#', '[', '<']) || line.starts_with("**Turn Context");
        if is_frame
            || [NOTHING, SEE_RULES].contains(&line)
            || line.starts_with(LATEST)
            || !line.contains(char::is_alphanumeric)
        {
            return;
        }
        if let Some(found) = line.strip_prefix(IDENTIFIERS) {
            self.identifiers.extend(found.split(' ').map(|found| format!("{IDENTIFIERS}{found}")));
        } else {
            self.events
                .push(format!("- {}", excerpt(line.trim_start_matches(['-', ' ']), EARLIER_CHARS)));
        }
    }

    /// Returns the rule lines that fit: the orders and the retractions, newest first, and then the best guesses.
    fn name_rules(&self, max_tokens: u64) -> String {
        let orders = self.orders.iter().rev().map(|order| (RULE, order.as_str()));
        let retractions = self.retractions.iter().rev().take(MOST_RETRACTIONS);
        let guesses =
            best_guesses(self.guesses.iter().map(String::as_str)).map(|text| (GUESS, text));
        let lines: Vec<String> = orders
            .chain(retractions.map(|text| (RETRACTED, text.as_str())))
            .chain(guesses)
            .map(|(label, text)| format!("\n{label}: {}", Value::from(text)))
            .collect();
        let mut picker =
            Picker { estimator: Estimator::default(), free: max_tokens, picked: HashSet::new() };
        picker.pick(lines.iter(), max_tokens);
        picker.take(&lines).into_iter().take(MOST_RULES).collect()
    }

    fn write(&self, target_tokens: u64, wants_headings: bool) -> String {
        let estimator = Estimator::default();
        let compose = |events: &[&str], found: &[&str]| {
            let rules: &[&str] = if wants_headings { &[SEE_RULES] } else { &[] };
            let request: Vec<&str> = self.required_request.as_deref().into_iter().collect();
            let found = [self.required_identifiers.as_deref().as_slice(), found].concat();
            let mut text = LABEL.to_owned();
            for (heading, lines) in HEADINGS.iter().zip([events, &[], rules, &request, &found]) {
                let body = lines.join("\n");
                if wants_headings {
                    text +=
                        &format!("\n{heading}\n{}", if body.is_empty() { NOTHING } else { &body });
                } else if !body.is_empty() {
                    text += &format!("\n{body}");
                }
            }
            text
        };
        let free = target_tokens.saturating_sub(estimator.text(&compose(&[], &[])));
        let mut picker = Picker { estimator, free, picked: HashSet::new() };

        // The first request sets the task. Of the rest, the newest matter most.
        let from_user = || self.events.iter().filter(|line| line.starts_with(USER));
        picker.pick(from_user().next_back().into_iter().chain(from_user().next()), free / 2);
        picker.pick(from_user().rev(), free / 4);
        picker.pick(self.identifiers.iter().rev(), free / 8);
        picker.pick(self.events.iter().rev(), free);
        compose(&picker.take(&self.events), &picker.take(&self.identifiers))
    }
}

/// A selection of distinct lines within a token budget.
struct Picker<'a> {
    estimator: Estimator,
    free: u64,
    picked: HashSet<&'a str>,
}

impl<'a> Picker<'a> {
    /// Picks from the front of `lines` until one does not fit in `limit`.
    fn pick(&mut self, lines: impl Iterator<Item = &'a String>, limit: u64) {
        let floor = self.free.saturating_sub(limit);
        for line in lines {
            if self.picked.contains(line.as_str()) {
                continue;
            }
            match self.free.checked_sub(self.estimator.text(line) + 1) {
                Some(free) if free >= floor => self.free = free,
                _ => return,
            }
            self.picked.insert(line);
        }
    }

    /// Returns the picked ones among `lines`, each once, in their order.
    fn take(&mut self, lines: &'a [String]) -> Vec<&'a str> {
        lines.iter().map(String::as_str).filter(|line| self.picked.remove(line)).collect()
    }
}
