//! A chat service on loopback, with one session for each user.
//!
//! ```sh
//! cargo run --features sqlite --example gateway
//! curl -N localhost:8080/messages --json '{"user": "ada", "id": "1", "text": "Hello!"}'
//! curl 'localhost:8080/history?user=ada&limit=20'    # add `&before=` and a page's `older`
//! curl 'localhost:8080/status?user=ada'
//! ```
//!
//! A message that gets status 200 is stored. Its reply follows as server-sent events: `text` for
//! each piece, `tool` when the model calls one, `restart` if the pieces since the last `tool` are
//! void, and then `done` or `error`. After any failure, send the message again with the same `id`:
//! it is stored once and answered once.
//!
//! The model also writes the summaries, in the background and from its cache where it can. `/status`
//! shows what they have cost for the user since the gateway started.
//!
//! | Variable | Default | Meaning |
//! | --- | --- | --- |
//! | `GATEWAY_STATE` | `target/gateway` | A folder for a SQLite file, or without that feature for files; with `--features postgres`, a database's URL |
//! | `GATEWAY_PORT` | 8080 | 0 picks a free one |
//! | `GATEWAY_LEASE_SECONDS` | 30 | On Postgres, how long a dead replica keeps its users waiting |
//! | `MODEL_URL` | none: echo | A model server, such as `http://127.0.0.1:8089/v1` |
//! | `MODEL_API` | `openai-completions` | Its API: that, `openai-responses` or `anthropic-messages` |
//! | `MODEL_NAME` | `default` | The model to ask it for |
//! | `MODEL_WINDOW` | 8192 | That model's window, in tokens |
//!
//! It believes whatever `user` it is given, and has no TLS. A real gateway adds both checks.

#[path = "support/client.rs"]
mod client;
#[path = "support/tools.rs"]
mod tools;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use turnkeep::compaction::CompactionSettings;
use turnkeep::transcript::Item;
use turnkeep::{
    Api, Background, Config, Delta, EntryId, Extractive, Failure, Files, Inbound, Message, Model,
    Prompt, Request, Role, SessionKey, Sessions, SessionsBuilder, SilentFilter, Step, SummaryError,
    SummaryReply, SummaryRequest, Turn, deliverable, session_store, storage,
};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
struct Gateway {
    sessions: Sessions,
    request: Request,
    /// `None` echoes.
    server: Option<client::Client>,
    bills: Bills,
}

/// The tokens that each session's summaries have taken, by its key.
type Bills = Arc<Mutex<HashMap<String, Bill>>>;

#[derive(Clone, Copy, Default, Serialize)]
struct Bill {
    input: u64,
    cached: u64,
    output: u64,
}

#[tokio::main]
pub(crate) async fn main() -> ExitCode {
    let Err(error) = serve().await else { return ExitCode::SUCCESS };
    eprintln!("gateway: {error}");
    ExitCode::FAILURE
}

async fn serve() -> Result<(), AnyError> {
    let state: String = setting("GATEWAY_STATE", "target/gateway")?;
    let (api, window) =
        (setting("MODEL_API", Api::OpenAiChat.as_str())?, setting("MODEL_WINDOW", "8192")?);
    let server = std::env::var("MODEL_URL")
        .ok()
        .map(|url| client::Client::new(&url, api, None))
        .transpose()?;
    let model = match &server {
        Some(server) => server.model(&setting::<String>("MODEL_NAME", "default")?, window),
        None => Model::new(api, "echo", window).with_provider("none"),
    };
    let name = format!("{}/{}", model.provider(), model.id());
    let (builder, bills) = (open(&state).await?, Bills::default());
    let sessions = match server.clone() {
        Some(server) => {
            let (model, bills) = (model.clone(), Arc::clone(&bills));
            // A small model may never write a usable summary.
            let compaction = CompactionSettings::default().with_extractive_fallback(true);
            let builder = builder.config(Config::default().with_compaction(compaction));
            builder.summarizer(move |request| {
                summarize(server.clone(), model.clone(), Arc::clone(&bills), request)
            })
        }
        None => builder.summarizer(Extractive),
    };
    let sessions = sessions.build()?;
    let request = Request::new(model)
        .with_tools([tools::clock()])
        .with_system("You are a helpful assistant. If no answer is needed, say only NO_REPLY.")
        .with_max_output_tokens(256);

    let port: u16 = setting("GATEWAY_PORT", "8080")?;
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|error| format!("port {port}: {error}; set GATEWAY_PORT"))?;
    println!("Answering with {name} at http://{}", listener.local_addr()?);
    let routes = Router::new()
        .route("/messages", post(receive))
        .route("/history", get(history))
        .route("/status", get(status));
    Ok(axum::serve(listener, routes.with_state(Gateway { sessions, request, server, bills }))
        .await?)
}

async fn summarize(
    server: client::Client,
    model: Model,
    bills: Bills,
    request: SummaryRequest,
) -> Result<SummaryReply, SummaryError> {
    let prompt = Prompt::for_cached_summary(&request)
        .unwrap_or_else(|| Prompt::for_summary(&model, &request));
    let call = move || server.stream(&prompt, drop).map(|reply| prompt.summary_reply(&reply));
    let reply = tokio::task::spawn_blocking(call).await.map_err(SummaryError::failed)??;
    if let Some((key, usage)) = request.session_key().zip(reply.usage()) {
        let mut bills = bills.lock();
        let bill = bills.entry(key.to_owned()).or_default();
        bill.input += usage.input() + usage.cache_write();
        bill.cached += usage.cache_read();
        bill.output += usage.output();
    }
    Ok(reply)
}

/// Runs a turn's background work, so that no user waits for a summary.
fn spawn(work: Option<Background>) {
    let Some(work) = work else { return };
    tokio::spawn(async { work.await.inspect_err(|error| eprintln!("gateway: {error}")) });
}

/// The only place that knows where sessions are kept.
async fn open(state: &str) -> Result<SessionsBuilder, AnyError> {
    #[cfg(feature = "postgres")]
    if turnkeep::Postgres::is_url(state) {
        let ttl = std::time::Duration::from_secs(setting("GATEWAY_LEASE_SECONDS", "30")?);
        let settings = storage::PostgresSettings::default().with_lease_ttl(ttl);
        return Ok(Sessions::builder(turnkeep::Postgres::connect_with(state, settings).await?));
    }
    if state.contains("://") {
        return Err("GATEWAY_STATE takes a folder, or postgres://… with --features postgres".into());
    }
    // A folder that has files already goes on with them, until `turnkeep copy` has moved them.
    #[cfg(feature = "sqlite")]
    {
        let [database, files] =
            ["sessions.db", "agents"].map(|name| std::path::Path::new(state).join(name));
        if database.exists() || !files.exists() {
            return Ok(Sessions::builder(turnkeep::Sqlite::open(database)?));
        }
    }
    Ok(Sessions::builder(Files::open(state)?))
}

fn setting<T: FromStr<Err: std::fmt::Display>>(name: &str, default: &str) -> Result<T, String> {
    let text = std::env::var(name).unwrap_or_else(|_| default.to_owned());
    text.parse().map_err(|error| format!("{name}={text:?}: {error}"))
}

#[derive(Deserialize)]
struct Incoming {
    user: String,
    id: String,
    text: String,
}

async fn receive(
    State(gateway): State<Gateway>,
    Json(Incoming { user, id, text }): Json<Incoming>,
) -> Result<impl IntoResponse, Refusal> {
    if id.is_empty() || text.trim().is_empty() {
        return Err(Refusal(StatusCode::BAD_REQUEST, "give the message an id and a text".into()));
    }
    let mut turn = gateway.sessions.begin(&Inbound::direct("web", user)).await?;
    let is_new = turn.append_once(format!("message:{id}"), Message::user(text)).await?;

    // A task of its own ends the turn even if the client hangs up. The output limit bounds the
    // queue, and a slow client never keeps the session busy.
    let (sender, mut events) = unbounded_channel();
    let client = Client(sender);
    tokio::spawn(async move {
        let reply_id = EntryId::new(format!("reply:{id}"));
        let answered = match is_new {
            true => gateway.answer(&mut turn, reply_id, &client).await,
            false => gateway.answer_again(&mut turn, reply_id, &client).await,
        };
        let mut finished = turn.finish().await;
        spawn(finished.as_mut().ok().and_then(|report| report.take_background()));
        match answered.and(finished.map_err(AnyError::from)) {
            Ok(report) => client.send("done", json!({"contextTokens": report.context_tokens()})),
            Err(error) => client.send("error", json!({"error": error.to_string()})),
        }
    });
    Ok(Sse::new(futures_lite::stream::poll_fn(move |context| events.poll_recv(context))))
}

impl Gateway {
    async fn answer(&self, turn: &mut Turn, id: EntryId, client: &Client) -> Result<(), AnyError> {
        for _ in 0..tools::MAX_STEPS {
            let reply = self.call_model(turn, client).await?;
            if !tools::goes_on(&reply) {
                return Ok(turn.append_once(id, reply).await.map(drop)?);
            }
            spawn(turn.take_background());
            turn.append(reply.clone()).await?;
            for call in reply.tool_calls() {
                client.send("tool", json!({"name": call.name()}));
                turn.append(tools::run(call)).await?;
            }
        }
        Err("the model did not stop calling tools".into())
    }

    async fn call_model(&self, turn: &mut Turn, client: &Client) -> Result<Message, AnyError> {
        loop {
            let Step::Send(prompt) = turn.prepare(&self.request).await? else { continue };
            let (server, listener) = (self.server.clone(), client.clone());
            match tokio::task::spawn_blocking(move || stream(server, &prompt, &listener)).await? {
                Ok(reply) => return Ok(reply),
                Err(failure) => {
                    turn.recover(failure).await?;
                    tokio::time::sleep(turn.retry_delay()).await;
                    client.send("restart", json!({}));
                }
            }
        }
    }

    /// The first attempt may have ended before its reply was stored, or after.
    async fn answer_again(
        &self,
        turn: &mut Turn,
        id: EntryId,
        client: &Client,
    ) -> Result<(), AnyError> {
        if let Some(reply) = turn.reader().entry(&id).await?.as_ref().and_then(|it| it.message()) {
            client.show(deliverable(&reply.text()).unwrap_or_default());
            return Ok(());
        }
        match turn.branch().items().last().map(Item::message) {
            Some(last) if last.role() != Role::Assistant || tools::goes_on(last) => {
                self.answer(turn, id, client).await
            }
            // The reply to a later message has covered this one.
            _ => Ok(()),
        }
    }

    async fn key(&self, user: &str) -> Result<SessionKey, Refusal> {
        self.sessions.find(&Inbound::direct("web", user)).await?.ok_or_else(Refusal::no_session)
    }
}

/// Shows the reply as it comes, less any `NO_REPLY`, and gives the whole of it to be stored.
fn stream(
    server: Option<client::Client>,
    prompt: &Prompt,
    client: &Client,
) -> Result<Message, Failure> {
    let mut filter = SilentFilter::new();
    let mut on_text = |text: &str| client.show(filter.push(text));
    let reply = match server {
        Some(server) => server.stream(prompt, |delta| {
            if let Delta::Text(text) = delta {
                on_text(&text);
            }
        })?,
        None => echo(prompt, on_text),
    };
    client.show(&filter.finish());
    Ok(reply)
}

/// Stands in for a model. It keeps silent when it is sent `NO_REPLY`.
fn echo(prompt: &Prompt, mut on_text: impl FnMut(&str)) -> Message {
    let said = prompt.messages().last().map(Message::text).unwrap_or_default();
    let said: String = said.chars().take(500).collect();
    let text = if deliverable(&said).is_some() { format!("[echo] {said}") } else { said };
    text.split_inclusive([' ', '_']).for_each(&mut on_text);
    Message::assistant(text)
}

#[derive(Clone)]
struct Client(UnboundedSender<Result<Event, Infallible>>);

impl Client {
    fn show(&self, text: &str) {
        if !text.is_empty() {
            self.send("text", json!({"text": text}));
        }
    }

    fn send(&self, event: &str, data: Value) {
        // A client that has hung up finds the reply in its history.
        self.0.send(Ok(Event::default().event(event).data(data.to_string()))).ok();
    }
}

#[derive(Deserialize)]
struct Lookup {
    user: String,
    before: Option<String>,
    limit: Option<usize>,
}

async fn history(
    State(gateway): State<Gateway>,
    Query(lookup): Query<Lookup>,
) -> Result<Json<Value>, Refusal> {
    let key = gateway.key(&lookup.user).await?;
    let reader = gateway.sessions.reader(&key).await?.ok_or_else(Refusal::no_session)?;
    let limit = lookup.limit.unwrap_or(20).clamp(1, 200);
    let page = match lookup.before.map(|cursor| cursor.parse()) {
        None => reader.tail(limit).await?,
        Some(Ok(cursor)) => reader.page_before(&cursor, limit).await?,
        Some(Err(error)) => return Err(Refusal(StatusCode::BAD_REQUEST, format!("{error}"))),
    };
    let messages: Vec<_> = page.items().iter().filter_map(shown).collect();
    Ok(Json(json!({"messages": messages, "older": page.older().map(ToString::to_string)})))
}

/// Users see neither summaries nor silent replies.
fn shown(item: &Item) -> Option<Value> {
    let (message, text) = (item.message(), item.message().text());
    let text = match message.role() {
        Role::User => &text,
        Role::Assistant => deliverable(&text)?,
        _ => return None,
    };
    Some(json!({"id": item.entry_id(), "role": message.role_name(), "text": text}))
}

async fn status(
    State(gateway): State<Gateway>,
    Query(lookup): Query<Lookup>,
) -> Result<Json<Value>, Refusal> {
    let key = gateway.key(&lookup.user).await?;
    let status = gateway.sessions.status(&key).await?.ok_or_else(Refusal::no_session)?;
    Ok(Json(json!({
        "sessionId": status.row().session_id(),
        "model": status.row().model(),
        "contextTokens": status.context_tokens(),
        "window": status.window(),
        "compactions": status.compaction_count(),
        "summaryTokens": gateway.bills.lock().get(key.as_str()).copied().unwrap_or_default(),
    })))
}

struct Refusal(StatusCode, String);

impl Refusal {
    fn no_session() -> Self {
        Self(StatusCode::NOT_FOUND, "this user has sent no message".into())
    }
}

impl From<turnkeep::Error> for Refusal {
    fn from(error: turnkeep::Error) -> Self {
        use storage::Error::{Busy, LeaseLost, Unavailable};
        let status = match error {
            turnkeep::Error::Storage(Busy { .. } | LeaseLost { .. } | Unavailable { .. }) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            turnkeep::Error::Row(session_store::Error::IdTooLong { .. }) => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}
