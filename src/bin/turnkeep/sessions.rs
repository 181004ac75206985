//! `turnkeep sessions`: lists the rows of one store or of all, newest first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::Value;
use turnkeep::{AgentId, Row, SessionKey};

use crate::failure::Result;
use crate::home::{Home, Scope, Store};
use crate::output::Output;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::wording::{count, number, or_unknown, percent, relative};

const DEFAULT_LIMIT: Limit = Limit(Some(100));

/// The row fields that a JSON listing shows. Addresses and other programs' data are left out.
const LISTED_FIELDS: [&str; 17] = [
    "sessionId",
    "updatedAt",
    "inputTokens",
    "outputTokens",
    "cacheRead",
    "cacheWrite",
    "totalTokens",
    "totalTokensFresh",
    "contextTokens",
    "thinkingLevel",
    "verboseLevel",
    "reasoningLevel",
    "elevatedLevel",
    "modelProvider",
    "model",
    "providerOverride",
    "modelOverride",
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// List only the sessions that were updated in this many minutes
    #[arg(long, value_name = "MINUTES", value_parser = parse_minutes)]
    pub(crate) active: Option<u64>,
    /// The most sessions to list, or `all` [default: 100]
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    pub(crate) limit: Option<Limit>,
    #[command(flatten)]
    pub(crate) scope: Scope,
    /// Print one JSON object
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Limit(Option<usize>);

/// A row, with the agent in whose store it was found.
pub(crate) struct Listed<'a> {
    pub(crate) agent: &'a AgentId,
    pub(crate) key: SessionKey,
    pub(crate) row: Row,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing<'a> {
    #[serde(flatten)]
    source: Source<'a>,
    count: usize,
    total_count: usize,
    limit_applied: Option<usize>,
    has_more: bool,
    active_minutes: Option<u64>,
    sessions: Vec<Summary<'a>>,
}

/// The store or stores that a listing's rows come from.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(crate) enum Source<'a> {
    One { path: String },
    All { path: (), all_agents: bool, stores: Vec<StorePath<'a>> },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StorePath<'a> {
    agent_id: &'a AgentId,
    path: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    key: &'a SessionKey,
    agent_id: AgentId,
    kind: &'static str,
    age_ms: Option<u128>,
    #[serde(flatten)]
    fields: BTreeMap<&'static str, Value>,
}

fn parse_minutes(text: &str) -> Result<u64, &'static str> {
    text.parse().ok().filter(|minutes| *minutes > 0).ok_or("expected a whole number above 0")
}

fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    match text.parse() {
        Ok(limit @ 1..) => Ok(Limit(Some(limit))),
        _ if text.eq_ignore_ascii_case("all") => Ok(Limit(None)),
        _ => Err("expected a whole number above 0, or `all`"),
    }
}

pub(crate) async fn run(arguments: Arguments, home: &Home, output: &mut Output) -> Result {
    let Arguments { active, limit, scope, json } = arguments;
    let (stores, now) = (home.stores_or_warn(&scope).await?, SystemTime::now());
    let mut listed = newest_first(&stores).await?;
    if let Some(minutes) = active {
        let longest = Duration::from_secs(minutes.saturating_mul(60));
        listed.retain(|listed| listed.age(now).is_some_and(|age| age <= longest));
    }
    let (total_count, Limit(limit)) = (listed.len(), limit.unwrap_or(DEFAULT_LIMIT));
    listed.truncate(limit.unwrap_or(total_count));

    if json {
        output.json(&Listing {
            source: Source::of(&scope, &stores),
            count: listed.len(),
            total_count,
            limit_applied: limit,
            has_more: listed.len() < total_count,
            active_minutes: active,
            sessions: listed.iter().map(|listed| listed.summary(now)).collect(),
        });
        return Ok(());
    }
    let mut total = count(total_count, "session");
    if let Some(minutes) = active {
        total += &format!(" updated in the last {}", count(minutes, "minute"));
    }
    if listed.len() < total_count {
        total +=
            &format!("; these are the newest {} (--limit all lists all)", number(listed.len()));
    }
    print_stores(&stores, output);
    output.line(total);
    table(&listed, now).print_section(output);
    Ok(())
}

pub(crate) async fn newest_first(stores: &[Store]) -> Result<Vec<Listed<'_>>> {
    let mut listed = Vec::new();
    for store in stores {
        let rows = store.rows().await?.into_iter();
        listed.extend(rows.map(|(key, row)| Listed { agent: &store.agent, key, row }));
    }
    listed.sort_by_cached_key(|listed| Reverse(listed.row.updated_at()));
    Ok(listed)
}

pub(crate) fn print_stores(stores: &[Store], output: &mut Output) {
    // One database holds every agent's store.
    for stores in stores.chunk_by(|left, right| left.path == right.path) {
        output.line(format!("Store: {}", stores[0].path.display()));
    }
}

/// Returns the model that was last called, as `provider/model`.
pub(crate) fn model(row: &Row) -> Option<String> {
    let provider = row.model_provider().map(|provider| format!("{provider}/")).unwrap_or_default();
    row.model().map(|model| provider + model)
}

fn table(listed: &[Listed<'_>], now: SystemTime) -> Table<6> {
    let mut table = Table::new([
        Left("KIND"),
        Right("UPDATED"),
        Right("TOKENS"),
        Right("FULL"),
        Left("MODEL"),
        Left("KEY"),
    ]);
    for Listed { key, row, .. } in listed {
        let (tokens, window) = (row.fresh_total_tokens(), row.window());
        table.row([
            key.kind(row).to_string(),
            or_unknown(row.updated_at().map(|time| relative(time, now))),
            or_unknown(tokens.map(number)),
            or_unknown(tokens.zip(window).map(|(tokens, window)| percent(tokens, window))),
            or_unknown(model(row)),
            key.to_string(),
        ]);
    }
    table
}

impl<'a> Source<'a> {
    pub(crate) fn of(scope: &Scope, stores: &'a [Store]) -> Self {
        let path = |store: &Store| store.path.display().to_string();
        match stores {
            [store] if !scope.all_agents => Self::One { path: path(store) },
            _ => {
                let place =
                    |store: &'a Store| StorePath { agent_id: &store.agent, path: path(store) };
                Self::All { path: (), all_agents: true, stores: stores.iter().map(place).collect() }
            }
        }
    }
}

impl Listed<'_> {
    /// Returns the time since the row's last update, which is zero if that is in the future.
    fn age(&self, now: SystemTime) -> Option<Duration> {
        self.row.updated_at().map(|time| now.duration_since(time).unwrap_or_default())
    }

    fn summary(&self, now: SystemTime) -> Summary<'_> {
        let field = |name| Some((name, self.row.get(name)?));
        Summary {
            key: &self.key,
            agent_id: self.key.agent().unwrap_or_else(|| self.agent.clone()),
            kind: self.key.kind(&self.row).as_str(),
            age_ms: self.age(now).map(|age| age.as_millis()),
            fields: LISTED_FIELDS.into_iter().filter_map(field).collect(),
        }
    }
}
