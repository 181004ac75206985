//! `turnkeep status`: prints the context size of each session, or the details of one.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;
use turnkeep::{Row, SessionKey, Status, Usage};

use crate::failure::Result;
use crate::home::{Home, Scope, Store};
use crate::output::Output;
use crate::sessions::{Listed, Source, model, newest_first, print_stores};
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::wording::{bar, bytes, count, number, or_unknown, percent, relative, time};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A session's key, such as agent:main:main [default: list them all]
    key: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Overview<'a> {
    #[serde(flatten)]
    source: Source<'a>,
    sessions: Vec<Standing<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Standing<'a> {
    key: &'a SessionKey,
    total_tokens: Option<u64>,
    context_tokens: Option<u64>,
    compaction_count: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Detail<'a> {
    #[serde(flatten)]
    standing: Standing<'a>,
    session_id: Option<&'a str>,
    model_provider: Option<&'a str>,
    model: Option<&'a str>,
    next_reset_at: Option<u128>,
    next_reset_reason: Option<&'static str>,
    usage: BTreeMap<&'a str, Billed>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Billed {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    reasoning: u64,
    cost: Option<f64>,
}

pub(crate) async fn run(arguments: Arguments, home: &Home, output: &mut Output) -> Result {
    let Arguments { key, scope, json } = arguments;
    let stores = home.stores_or_warn(&scope).await?;
    let Some(key) = key else {
        let listed = newest_first(&stores).await?;
        if json {
            let sessions = listed.iter().map(|listed| standing(&listed.key, &listed.row)).collect();
            output.json(&Overview { source: Source::of(&scope, &stores), sessions });
        } else {
            print_stores(&stores, output);
            output.line(count(listed.len(), "session"));
            overview(&listed).print_section(output);
        }
        return Ok(());
    };
    for store in &stores {
        if let Some(status) = store.sessions.status(&SessionKey::new(&key)).await? {
            match json {
                true => output.json(&detail(&status)),
                false => facts(store, &status).await?.print(output),
            }
            return Ok(());
        }
    }
    Err(format!("there is no session under the key {key:?}; `turnkeep sessions` lists the keys")
        .into())
}

fn standing<'a>(key: &'a SessionKey, row: &Row) -> Standing<'a> {
    Standing {
        key,
        total_tokens: row.fresh_total_tokens(),
        context_tokens: row.window(),
        compaction_count: row.compaction_count().unwrap_or_default(),
    }
}

fn overview(listed: &[Listed<'_>]) -> Table<5> {
    let mut table = Table::new([
        Right("TOKENS"),
        Left("CONTEXT"),
        Right("FULL"),
        Right("COMPACTIONS"),
        Left("KEY"),
    ]);
    for Listed { key, row, .. } in listed {
        let standing = standing(key, row);
        let fill = standing.total_tokens.zip(standing.context_tokens);
        table.row([
            or_unknown(standing.total_tokens.map(number)),
            or_unknown(fill.map(|(tokens, window)| bar(tokens, window))),
            or_unknown(fill.map(|(tokens, window)| percent(tokens, window))),
            number(standing.compaction_count),
            key.to_string(),
        ]);
    }
    table
}

fn detail(status: &Status) -> Detail<'_> {
    let (row, reset) = (status.row(), status.next_reset());
    let since_epoch = reset.and_then(|reset| reset.at().duration_since(UNIX_EPOCH).ok());
    Detail {
        standing: standing(status.key(), row),
        session_id: row.text("sessionId"),
        model_provider: row.model_provider(),
        model: row.model(),
        next_reset_at: since_epoch.map(|span| span.as_millis()),
        next_reset_reason: reset.map(|reset| reset.reason().as_str()),
        usage: status.usage_by_model().map(|(model, usage)| (model, billed(usage))).collect(),
    }
}

fn billed(usage: Usage) -> Billed {
    Billed {
        input: usage.input(),
        output: usage.output(),
        cache_read: usage.cache_read(),
        cache_write: usage.cache_write(),
        reasoning: usage.reasoning(),
        cost: usage.cost(),
    }
}

async fn facts(store: &Store, status: &Status) -> Result<Table<2>> {
    let (key, row, now) = (status.key(), status.row(), SystemTime::now());
    let mut facts = Table::of_facts();
    facts.fact("Key", key);
    if let Some(name) = row.label().or(row.display_name()) {
        facts.fact("Name", name);
    }
    facts.fact("Session", or_unknown(row.session_id()));
    facts.fact("Model", or_unknown(model(row)));
    if let Some(chosen) = row.model_override() {
        facts.fact("Model override", chosen);
    }
    facts.fact("Context", context_use(status));
    facts.fact("Compactions", number(status.compaction_count()));
    for (model, usage) in status.usage_by_model() {
        let (input, cached, output) =
            (number(usage.prompt()), number(usage.cache_read()), number(usage.output()));
        let cost = usage.cost().map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
        facts.fact("Billed", format!("{model}: {input} in ({cached} cached), {output} out{cost}"));
    }
    let updated = row.updated_at().map(|at| format!("{} ({})", time(Some(at)), relative(at, now)));
    facts.fact("Updated", or_unknown(updated));
    facts.fact("Next reset", next_reset(status, now));

    // The key may name another agent than the store's.
    let reader = store.sessions.reader(key).await?;
    let transcript = reader.map(|reader| match std::fs::metadata(reader.transcript()) {
        _ if store.files.is_none() => reader.transcript(),
        Ok(file) => format!("{} ({})", reader.transcript(), bytes(file.len())),
        Err(_) => format!("{} (no such file)", reader.transcript()),
    });
    facts.fact("Transcript", or_unknown(transcript));
    Ok(facts)
}

fn context_use(status: &Status) -> String {
    match (status.context_tokens(), status.window()) {
        (Some(tokens), Some(window)) => {
            let (bar, share) = (bar(tokens, window), percent(tokens, window));
            format!("{bar} {share}, {} of {}", number(tokens), count(window, "token"))
        }
        (Some(tokens), None) => count(tokens, "token"),
        (None, _) => "not known until the next reply".to_owned(),
    }
}

fn next_reset(status: &Status, now: SystemTime) -> String {
    let Some(reset) = status.next_reset() else { return "never".to_owned() };
    let (at, reason) = (reset.at(), reset.reason().as_str());
    if at <= now {
        return format!("with the next message ({reason})");
    }
    format!("{} ({reason}, {})", time(Some(at)), relative(at, now))
}
