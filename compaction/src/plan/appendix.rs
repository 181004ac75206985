//! The lists that code adds after a summariser's text.

use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use turnkeep_transcript::{MessageView, Role};

use crate::content::{broke_off, calls_of, sender_of, text_of, user_label};
use crate::text::{char_count, excerpt, excerpt_ends, fair_cap, largest_fitting};

const RECENT_MESSAGE_CHARS: u64 = 600;
const MOST_FAILURES: usize = 8;
const FAILURE_CHARS: u64 = 240;
const NAME_CHARS: u64 = 64;
const PATH_CHARS: u64 = 1_024;
pub(crate) const SAFEGUARD_FILE_LIST_CHARS: u64 = 900;

/// A list appended to a summary, which is truncated by whole lines.
#[derive(Debug)]
pub(crate) struct List {
    opening: &'static str,
    lines: Vec<String>,
    closing: &'static str,
    keeps_newest: bool,
    /// Lines that were never collected.
    left_out: usize,
}

impl List {
    fn new(opening: &'static str, lines: Vec<String>, closing: &'static str) -> Self {
        Self { opening, lines, closing, keeps_newest: false, left_out: 0 }
    }

    fn render(&self, count: usize) -> String {
        if count == 0 {
            return String::new();
        }
        let dropped = self.lines.len() - count;
        let more = match dropped + self.left_out {
            0 => String::new(),
            more => format!("\n- ...and {more} more"),
        };
        let Self { opening, closing, .. } = self;
        if self.keeps_newest {
            format!("\n\n{opening}\n{}{closing}", self.lines[dropped..].join("\n"))
        } else {
            format!("\n\n{opening}\n{}{more}{closing}", self.lines[..count].join("\n"))
        }
    }

    fn count_within(&self, limit: u64, measure: impl Fn(&str) -> u64) -> usize {
        largest_fitting(self.lines.len(), |count| measure(&self.render(count)) <= limit)
    }

    pub(crate) fn within_chars(mut self, limit: u64) -> Self {
        let count = self.count_within(limit, char_count);
        self.left_out += self.lines.len() - count;
        self.lines.truncate(count);
        self
    }
}

/// Renders the lists in order, within `limit`. The longest are truncated first.
pub(crate) fn render(lists: &[List], limit: u64, measure: impl Fn(&str) -> u64) -> String {
    let sizes: Vec<u64> =
        lists.iter().map(|list| measure(&list.render(list.lines.len()))).collect();
    let cap = fair_cap(&sizes, limit);
    lists.iter().map(|list| list.render(list.count_within(cap, &measure))).collect()
}

pub(crate) fn recent_turns(history: &[impl MessageView], turns: u64) -> List {
    let turn_starts =
        history.iter().enumerate().rev().filter(|(_, message)| message.role() == Role::User);
    let start = turn_starts.take(turns as usize).last().map_or(history.len(), |(index, _)| index);
    let lines = message_lines(&history[start..]);
    List { keeps_newest: true, ..List::new("## Recent turns preserved verbatim", lines, "") }
}

/// Returns one line a message, so that no text can pass for another speaker's.
pub(crate) fn message_lines(messages: &[impl MessageView]) -> Vec<String> {
    let line = |message: &_| {
        let speaker = match MessageView::role(message) {
            Role::User => user_label(sender_of(message).as_deref()),
            Role::Assistant => "Assistant".to_owned(),
            Role::ToolResult => format!("Tool result ({})", tool_name(message)),
            Role::BashExecution => "Shell".to_owned(),
            _ => "Host".to_owned(),
        };
        let text = excerpt(&text_of(message), RECENT_MESSAGE_CHARS);
        (!text.is_empty()).then(|| format!("- {speaker}: {text}"))
    };
    messages.iter().filter_map(line).collect()
}

pub(crate) fn tool_failures(messages: &[impl MessageView]) -> List {
    let mut seen = HashSet::new();
    let mut failures = messages
        .iter()
        .filter(|message| message.role() == Role::ToolResult && message.is_error())
        .filter(|&message| message.tool_call_id().is_none_or(|id| seen.insert(id)));
    let lines = failures.by_ref().take(MOST_FAILURES).map(failure_line).collect();
    List { left_out: failures.count(), ..List::new("## Tool Failures", lines, "") }
}

fn failure_line(result: &impl MessageView) -> String {
    let details: Value =
        result.details().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let status =
        details["status"].as_str().map(|status| format!("status={}", excerpt(status, NAME_CHARS)));
    let exit_code = details["exitCode"].as_f64().map(|code| format!("exitCode={code}"));
    let facts = [status, exit_code].into_iter().flatten().collect::<Vec<_>>().join(" ");
    let facts = if facts.is_empty() { facts } else { format!(" ({facts})") };
    let text = excerpt_ends(&text_of(result), FAILURE_CHARS);
    format!("- {}{facts}: {}", tool_name(result), if text.is_empty() { "failed" } else { &text })
}

fn tool_name(result: &impl MessageView) -> String {
    excerpt(result.tool_name().unwrap_or("tool"), NAME_CHARS)
}

pub(crate) fn workspace_rules(sections: Option<&str>) -> List {
    let lines = sections.into_iter().flat_map(str::lines).map(str::to_owned).collect();
    List::new("<workspace-critical-rules>", lines, "\n</workspace-critical-rules>")
}

/// The files that tools have read and changed, in all the history that is summarised.
#[derive(Debug)]
pub(crate) struct Files {
    read: BTreeSet<String>,
    modified: BTreeSet<String>,
}

/// The `path` argument of a file tool's call.
#[derive(Deserialize)]
struct PathArgument {
    path: String,
}

impl Files {
    pub(crate) fn new(previous_details: Option<&Value>, messages: &[impl MessageView]) -> Self {
        let previous = |key: &str| {
            let paths =
                previous_details.and_then(|details| details[key].as_array()).into_iter().flatten();
            paths.filter_map(Value::as_str).map(str::to_owned).collect::<BTreeSet<_>>()
        };
        let (mut read, mut modified) = (previous("readFiles"), previous("modifiedFiles"));
        for call in messages.iter().filter(|message| !broke_off(*message)).flat_map(calls_of) {
            let paths = match call.name {
                "read" => &mut read,
                "write" | "edit" => &mut modified,
                _ => continue,
            };
            let argument = serde_json::from_str::<PathArgument>(call.arguments).ok();
            paths.extend(argument.map(|argument| argument.path).filter(|path| !path.is_empty()));
        }
        read.retain(|path| !modified.contains(path));
        Self { read, modified }
    }

    pub(crate) fn lists(&self) -> [List; 2] {
        let lines =
            |paths: &BTreeSet<String>| paths.iter().map(|path| excerpt(path, PATH_CHARS)).collect();
        [
            List::new("<read-files>", lines(&self.read), "\n</read-files>"),
            List::new("<modified-files>", lines(&self.modified), "\n</modified-files>"),
        ]
    }

    pub(crate) fn write_to(&self, details: &mut Map<String, Value>) {
        details.insert("readFiles".to_owned(), json!(self.read));
        details.insert("modifiedFiles".to_owned(), json!(self.modified));
    }
}
