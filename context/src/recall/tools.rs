//! The tools with which a model reads what has left its view.

use std::ops::ControlFlow;

use serde::Deserialize;
use serde_json::json;
use turnkeep_transcript::internal::Repeats;
use turnkeep_transcript::{Block, EntryId, Item, MessageView, Part, Role, Search};

use super::page::{Page, attribution};
use crate::Tool;
use crate::engine::{EngineError, EngineHost, PastCursor, ToolInvocation, ToolReply};

pub(super) const SEARCH: &str = "recall_search";
pub(super) const EXPAND: &str = "recall_expand";

pub(crate) const DEFAULT_PAGE_TOKENS: u64 = 3_000;
/// Room for one search hit, or a few lines of a page.
const LEAST_PAGE_TOKENS: u64 = 128;
/// One page must not push the conversation into the next compaction.
const PAGES_IN_A_BUDGET: u64 = 8;
const DEFAULT_HITS: usize = 8;
const MAX_HITS: usize = 25;

pub(crate) fn tools() -> [Tool; 2] {
    let search = json!({
        "type": "object",
        "properties": {
            "query": { "type": "string", "description": "A question, or distinctive words" },
            "limit": { "type": "integer" },
        },
        "required": ["query"],
    });
    let expand = json!({
        "type": "object",
        "properties": {
            "id": { "type": "string", "description": "An entry id or a tool call id" },
            "through": { "type": "string", "description": "The last entry of a range" },
            "offset": { "type": "integer" },
        },
    });
    [
        Tool::new(SEARCH, "Search all of this conversation's past, best match first.", search),
        Tool::new(
            EXPAND,
            "Read the original of an entry, tool result or summary. [recall_expand ID] stands for old \
             text that was cleared to save room. Never write such a placeholder yourself.",
            expand,
        ),
    ]
}

/// The arguments of `recall_search`.
#[derive(Deserialize)]
struct SearchArguments {
    query: String,
    limit: Option<usize>,
}

/// The arguments of `recall_expand`.
#[derive(Deserialize)]
struct ExpandArguments {
    id: Option<String>,
    through: Option<String>,
    offset: Option<usize>,
}

pub(crate) fn is_recall_tool(name: &str) -> bool {
    [SEARCH, EXPAND].contains(&name)
}

/// Answers a call in about `page_tokens` at most, or fewer in a small window.
pub(crate) async fn run(
    mut call: ToolInvocation<'_>,
    page_tokens: u64,
) -> Result<ToolReply, EngineError> {
    let share = call.token_budget().map_or(u64::MAX, |budget| budget / PAGES_IN_A_BUDGET);
    let max_tokens = page_tokens.min(share).max(LEAST_PAGE_TOKENS);
    let arguments = call.arguments();
    let misfit =
        |error| Ok(ToolReply::error(format!("The arguments do not fit the tool: {error}.")));
    match call.name() {
        SEARCH => match SearchArguments::deserialize(arguments) {
            Ok(arguments) => search(arguments, call.host(), max_tokens).await,
            Err(error) => misfit(error),
        },
        _ => match ExpandArguments::deserialize(arguments) {
            Ok(arguments) => expand(arguments, call.host(), max_tokens).await,
            Err(error) => misfit(error),
        },
    }
}

/// Visits each entry of the conversation once, oldest first, until `visit` breaks.
async fn walk(
    host: &mut dyn EngineHost,
    mut visit: impl FnMut(&Item) -> ControlFlow<()>,
) -> Result<(), EngineError> {
    let mut repeats = Repeats::default();
    let mut next = Some(PastCursor::default());
    while let Some(cursor) = next {
        let batch = host.read_past(cursor).await?;
        let mut unseen = batch.items().iter().filter(|item| repeats.is_new(item));
        next = unseen.try_for_each(&mut visit).continue_value().and(batch.next());
    }
    Ok(())
}

async fn search(
    arguments: SearchArguments,
    host: &mut dyn EngineHost,
    max_tokens: u64,
) -> Result<ToolReply, EngineError> {
    let limit = arguments.limit.unwrap_or(DEFAULT_HITS).clamp(1, MAX_HITS);
    let mut search = Search::new(&arguments.query).with_limit(limit);
    walk(host, |item| {
        without_own_traffic(item).inspect(|item| search.feed(item));
        ControlFlow::Continue(())
    })
    .await?;

    let mut lines = Vec::new();
    let mut tokens = 0;
    for hit in search.finish() {
        let (id, sender) = (json!(hit.entry_id()), attribution(hit.sender()));
        let line = format!("id={id} {}{sender}: {}", hit.role_name(), hit.excerpt());
        tokens += host.estimator().text(&line) + 1;
        if tokens > max_tokens && !lines.is_empty() {
            break;
        }
        lines.push(line);
    }
    if lines.is_empty() {
        return Ok(ToolReply::new("Nothing in this conversation has those words. Try others."));
    }
    Ok(ToolReply::new(lines.join("\n")))
}

/// Removes these tools' own calls and results, which repeat the words that are searched for.
fn without_own_traffic(item: &Item) -> Option<Item> {
    let is_own_call =
        |block: &Block| matches!(block.part(), Part::ToolCall { name, .. } if is_recall_tool(name));
    let message = item.message();
    if message.tool_name().is_some_and(is_recall_tool) {
        None
    } else if message.blocks().iter().any(is_own_call) {
        let others = message.blocks().iter().filter(|block| !is_own_call(block));
        Some(item.with_message(message.with_blocks(others.cloned())))
    } else {
        Some(item.clone())
    }
}

async fn expand(
    arguments: ExpandArguments,
    host: &mut dyn EngineHost,
    max_tokens: u64,
) -> Result<ToolReply, EngineError> {
    // Some models fill in every field of a schema, with blanks.
    let given = |id: Option<String>| id.filter(|id| !id.is_empty());
    let mut page = Page::starting_at(arguments.offset.unwrap_or(0));
    let is_found = match (given(arguments.id), given(arguments.through)) {
        (first, Some(last)) => read_range(first.as_deref(), &last, &mut page, host).await?,
        (Some(id), None) => read_entry(&id, &mut page, host).await?,
        (None, None) => return Ok(ToolReply::error("Give `id`, `through` or both.")),
    };
    if !is_found {
        return Ok(ToolReply::error(format!(
            "This conversation has no such entry or range. Find ids with {SEARCH}."
        )));
    }
    Ok(page.finish(host.estimator(), max_tokens))
}

fn has_id(item: &Item, id: &str) -> bool {
    item.entry_id().map(EntryId::as_str) == Some(id)
}

/// Reads the entry with this id, or else the latest result of the call with it.
async fn read_entry(
    id: &str,
    page: &mut Page,
    host: &mut dyn EngineHost,
) -> Result<bool, EngineError> {
    let mut found: Option<Item> = None;
    let mut next_id = None;
    walk(host, |item| {
        if let Some(found) = &found {
            next_id = next_id.take().or_else(|| item.entry_id().cloned());
            if has_id(found, id) {
                return ControlFlow::Break(());
            }
        }
        if has_id(item, id) || item.tool_call_id() == Some(id) {
            (found, next_id) = (Some(item.clone()), None);
        }
        ControlFlow::Continue(())
    })
    .await?;
    let Some(item) = found else { return Ok(false) };
    page.add(&item);
    page.set_next_entry(next_id);
    Ok(true)
}

async fn read_range(
    first: Option<&str>,
    last: &str,
    page: &mut Page,
    host: &mut dyn EngineHost,
) -> Result<bool, EngineError> {
    let mut has_begun = first.is_none();
    let mut has_ended = false;
    walk(host, |item| {
        has_begun |= first.is_some_and(|first| has_id(item, first));
        if has_begun && item.role() != Role::CompactionSummary {
            page.add(item);
        }
        has_ended = has_id(item, last) || page.is_full();
        if has_ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
    .await?;
    Ok(has_begun && has_ended)
}
