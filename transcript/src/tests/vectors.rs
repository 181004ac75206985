use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use turnkeep_testkit::vectors::check;

use super::{copied, header, lines_of, messages, now, resume};
use crate::{Branch, Entry, EntryId, Item, Message, TailLimits};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Input {
    lines: Vec<Box<RawValue>>,
    #[serde(default)]
    replacements: Vec<Replacement>,
    max_messages: Option<usize>,
    max_bytes: Option<u64>,
    max_lines: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replacement {
    entry_id: EntryId,
    message: Message,
}

impl Input {
    fn log(&self) -> Vec<u8> {
        let text =
            |line: &RawValue| serde_json::from_str(line.get()).unwrap_or(line.get().to_owned());
        self.lines.iter().flat_map(|line| (text(line) + "\n").into_bytes()).collect()
    }
}

fn parents(source: &[u8], copy: &[u8]) -> Map<String, Value> {
    let source = lines_of(source);
    let is_from_source = |line: &Value| source.iter().any(|old| old["id"] == line["id"]);
    let entries = lines_of(copy).into_iter().skip(1).filter(is_from_source);
    entries
        .filter_map(|line| Some((line["id"].as_str()?.into(), line["parentId"].clone())))
        .collect()
}

fn messages_without(log: &[u8], names: &[&str]) -> Value {
    let strip = |item: &Item| {
        names.iter().fold(item.message().clone(), |message, name| message.without_field(name))
    };
    json!(resume(log).items().iter().map(strip).collect::<Vec<_>>())
}

#[test]
fn rebuild_context() {
    check("rebuild_context", &[], |input: Input| {
        let branch = Branch::resume_with_settings().run(&input.log()).unwrap();
        let mut context = json!({
            "messages": messages(branch.items()),
            "thinkingLevel": branch.thinking_level(),
            "model": branch.model(),
        });
        if branch.header().is_none_or(|header| header.version() > 1) {
            context["leafId"] = json!(branch.leaf());
        }
        context
    });
}

#[test]
fn successor() {
    let skipped = [("random_5", "copies every earlier compaction, which takes quadratic space")];
    check("successor", &skipped, |input: Input| {
        let log = input.log();
        let (Some(_), copy) = copied(crate::successor(header("next")), &log) else {
            return Value::Null;
        };
        let branch = resume(&copy);
        json!({
            "parents": parents(&log, &copy),
            "leafId": branch.leaf(),
            "firstKeptEntryId": branch.compaction().and_then(Entry::first_kept_entry_id),
            "messages": messages(branch.items()),
        })
    });
}

#[test]
fn transcript_fork() {
    check("transcript_fork", &[], |input: Input| {
        let log = input.log();
        json!({"parents": parents(&log, &copied(crate::fork(header("child")), &log).1)})
    });
}

#[test]
fn transcript_rewrite() {
    check("transcript_rewrite", &[], |input: Input| {
        let mut log = input.log();
        let replacements = input.replacements.into_iter().map(|new| (new.entry_id, new.message));
        let rewrite = resume(&log).rewrite(replacements.collect(), None, now()).run(&log).unwrap();
        log.extend(rewrite.bytes());
        json!({
            "rewrittenEntries": rewrite.rewritten_entries(),
            "bytesFreed": rewrite.bytes_freed(),
            "appended": lines_of(rewrite.copies()).len(),
            "messages": messages_without(&log, &["timestamp", "fromId"]),
        })
    });
}

#[test]
fn transcript_repair() {
    check("transcript_repair", &[], |input: Input| {
        let (Some(repaired), copy) = copied(crate::repair(), &input.log()) else {
            return Value::Null;
        };
        json!({
            "droppedLines": repaired.dropped_lines(),
            "messages": messages_without(&copy, &["timestamp"]),
        })
    });
}

#[test]
fn transcript_tail() {
    check("transcript_tail", &[], |input: Input| {
        let limits = TailLimits::new(input.max_messages.unwrap());
        let limits = input.max_bytes.into_iter().fold(limits, TailLimits::with_max_bytes);
        let limits = input.max_lines.into_iter().fold(limits, TailLimits::with_max_lines);
        let page = crate::tail(limits).run(&input.log()).unwrap();
        json!({"ids": page.items().iter().map(Item::entry_id).collect::<Vec<_>>()})
    });
}
