//! `turnkeep context`: prints the context that a transcript rebuilds to, or its token counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use turnkeep::pruning::Estimator;
use turnkeep::transcript::{Branch, Item, ModelRef};
use turnkeep::{Api, EntryId, Message, Reader, Role};
use turnkeep_pruning::internal::newest_usage;

use crate::failure::Result;
use crate::home::Home;
use crate::output::Output;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::wording::{bar, count, number, opening, or_unknown, percent};
use crate::{history, transcript};

const LARGEST_ENTRIES: usize = 10;
const OPENING_WIDTH: usize = 44;
const DEFAULT_THINKING_LEVEL: &str = "off";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A transcript's path, or a session's key
    #[arg(value_name = "FILE|KEY")]
    file: PathBuf,
    /// Print the messages as they are stored, with the thinking level, the model and the leaf
    #[arg(long)]
    json: bool,
    /// Print, as JSON, the history that a request to this API would carry
    #[arg(long, value_parser = api_parser())]
    api: Option<Api>,
    /// The model that the request is for [default: the transcript's last on that API]
    #[arg(long, value_name = "NAME", requires = "api")]
    model: Option<String>,
    /// The model's window, in tokens
    #[arg(long, value_name = "N", requires = "api", default_value_t = 1_000_000)]
    window: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rebuilt<'a> {
    messages: Vec<&'a Message>,
    thinking_level: &'a str,
    model: Option<&'a ModelRef>,
    leaf_id: Option<&'a EntryId>,
}

pub(crate) fn api_parser() -> impl TypedValueParser<Value = Api> {
    PossibleValuesParser::new(Api::ALL.iter().map(|api| api.as_str()))
        .try_map(|name| name.parse::<Api>())
}

pub(crate) async fn run(arguments: Arguments, home: &Home, output: &mut Output) -> Result {
    let Arguments { file, json, api, model, window } = arguments;
    let branch = transcript::read(home, &file, Reader::context_with_settings).await?;
    transcript::warn_of_damage(&file, branch.damage());
    let thinking_level = branch.thinking_level().unwrap_or(DEFAULT_THINKING_LEVEL);
    if let Some(api) = api {
        let model = history::model(&branch, api, model.as_deref(), window)
            .with_reasoning(thinking_level != DEFAULT_THINKING_LEVEL);
        output.json(&history::prompt(&branch, model, &home.config()?)?.history());
    } else if json {
        let messages = branch.items().iter().map(Item::message).collect();
        output.json(&Rebuilt {
            messages,
            thinking_level,
            model: branch.model(),
            leaf_id: branch.leaf(),
        });
    } else {
        print_breakdown(&branch, thinking_level, output);
    }
    Ok(())
}

fn print_breakdown(branch: &Branch, thinking_level: &str, output: &mut Output) {
    let model = branch.model();
    let estimator = Estimator::for_model(model.map_or("", ModelRef::model_id));
    let cost = |item: &Item| item.message().for_model().map_or(0, |sent| estimator.message(sent));
    let sized: Vec<_> = branch.items().iter().map(|item| (item, cost(item))).collect();
    let total = sized.iter().map(|(_, tokens)| tokens).sum();

    let mut facts = Table::of_facts();
    let name = model.map(|model| format!("{}/{}", model.provider(), model.model_id()));
    facts.fact("Model", or_unknown(name));
    facts.fact("Thinking", thinking_level);
    let size = format!("about {} in {}", count(total, "token"), count(sized.len(), "message"));
    facts.fact("Context", size);
    if let Some((_, usage)) = newest_usage(branch.items()) {
        let counted = count(usage.total(), "token");
        facts.fact(
            "Last call",
            format!("{counted} by the provider, system prompt and tools included"),
        );
    }
    facts.print(output);

    let by_role = sized.iter().map(|(item, tokens)| (item.message().role_name(), *tokens));
    shares(["ROLE", "MESSAGES"], by_role, total).print_section(output);
    shares(["TOOL", "RESULTS"], by_tool(&sized), total).print_section(output);
    largest(sized, total).print_section(output);
}

/// Returns the tool and the tokens of each tool result. One that names no tool takes its call's.
fn by_tool<'a>(sized: &[(&'a Item, u64)]) -> Vec<(&'a str, u64)> {
    let (mut called, mut results) = (HashMap::new(), Vec::new());
    for (item, tokens) in sized {
        let message = item.message();
        called.extend(message.tool_calls().map(|call| (call.id(), call.name())));
        if message.role() == Role::ToolResult {
            let tool = message.tool_name().or_else(|| called.get(message.tool_call_id()?).copied());
            results.push((tool.unwrap_or("(unnamed)"), *tokens));
        }
    }
    results
}

fn shares<'a>(
    [group, members]: [&'static str; 2],
    sizes: impl IntoIterator<Item = (&'a str, u64)>,
    total: u64,
) -> Table<5> {
    let mut groups = BTreeMap::<_, (u64, u64)>::new();
    for (name, tokens) in sizes {
        let (members, sum) = groups.entry(name).or_default();
        (*members, *sum) = (*members + 1, *sum + tokens);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, (_, tokens))| Reverse(*tokens));

    let mut table =
        Table::new([Left(group), Right(members), Right("TOKENS"), Right("SHARE"), Left("")]);
    for (name, (members, tokens)) in groups {
        table.row([
            name.into(),
            number(members),
            number(tokens),
            percent(tokens, total),
            bar(tokens, total),
        ]);
    }
    table
}

fn largest(mut sized: Vec<(&Item, u64)>, total: u64) -> Table<5> {
    sized.sort_by_key(|(_, tokens)| Reverse(*tokens));
    let mut table = Table::new([
        Left("LARGEST"),
        Left("ROLE"),
        Right("TOKENS"),
        Right("SHARE"),
        Left("BEGINS"),
    ]);
    for (item, tokens) in sized.into_iter().take(LARGEST_ENTRIES) {
        table.row([
            or_unknown(item.entry_id()),
            transcript::speaker(item.message()),
            number(tokens),
            percent(tokens, total),
            opening(&transcript::content(item.message()), OPENING_WIDTH),
        ]);
    }
    table
}
