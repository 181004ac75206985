//! A chat service on loopback, with one session for each user.
//!
//! ```sh
//! cargo run --example gateway
//! curl -N localhost:8080/messages --json '{"user": "ada", "id": "1", "text": "Hello!"}'
//! curl 'localhost:8080/history?user=ada&limit=20'    # add `&before=` and a page's `older`
//! curl 'localhost:8080/status?user=ada'
//! ```
//!
//! A message that gets status 200 is stored. Its reply follows as server-sent events: `text` for
//! each piece, `restart` if the pieces so far are void, and then `done` or `error`. After any
//! failure, send the message again with the same `id`: it is stored once and answered once.
//!
//! | Variable | Default | Meaning |
//! | --- | --- | --- |
//! | `GATEWAY_STATE` | `target/gateway` | A folder, or with `--features postgres` a database's URL |
//! | `GATEWAY_PORT` | 8080 | 0 picks a free one |
//! | `GATEWAY_LEASE_SECONDS` | 30 | On Postgres, how long a dead replica keeps its users waiting |
//! | `MODEL_URL` | none: echo | An OpenAI-compatible server, such as `http://127.0.0.1:8089/v1` |
//! | `MODEL_NAME` | `default` | The model to ask it for |
//! | `MODEL_WINDOW` | 8192 | That model's window, in tokens |
//!
//! It believes whatever `user` it is given, and has no TLS. A real gateway adds both checks.

use std::convert::Infallible;
use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use turnkeep::transcript::Item;
use turnkeep::{
    Api, Diagnosis, EntryId, Extractive, Failure, Files, Inbound, Message, Model, Prompt, Request,
    Role, SessionKey, Sessions, SessionsBuilder, SilentFilter, Step, Turn, deliverable,
    session_store, storage,
};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
struct Gateway {
    sessions: Sessions,
    request: Request,
    model_url: Option<String>,
}

#[tokio::main]
pub(crate) async fn main() -> ExitCode {
    let Err(error) = serve().await else { return ExitCode::SUCCESS };
    eprintln!("gateway: {error}");
    ExitCode::FAILURE
}

async fn serve() -> Result<(), AnyError> {
    let state: String = setting("GATEWAY_STATE", "target/gateway")?;
    let sessions = open(&state).await?.summarizer(Extractive).build()?;

    let model_url = std::env::var("MODEL_URL").ok();
    let (provider, name) = match model_url {
        Some(_) => ("local", setting("MODEL_NAME", "default")?),
        None => ("none", "echo".to_owned()),
    };
    let model = Model::new(Api::OpenAiChat, &name, setting("MODEL_WINDOW", "8192")?);
    let request = Request::new(model.with_provider(provider))
        .with_system("You are a helpful assistant. If no answer is needed, say only NO_REPLY.")
        .with_max_output_tokens(256);

    let port: u16 = setting("GATEWAY_PORT", "8080")?;
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|error| format!("port {port}: {error}; set GATEWAY_PORT"))?;
    println!("Answering with {provider}/{name} at http://{}", listener.local_addr()?);
    let routes = Router::new()
        .route("/messages", post(receive))
        .route("/history", get(history))
        .route("/status", get(status));
    Ok(axum::serve(listener, routes.with_state(Gateway { sessions, request, model_url })).await?)
}

/// The only place that knows where sessions are kept.
async fn open(state: &str) -> Result<SessionsBuilder, AnyError> {
    #[cfg(feature = "postgres")]
    if turnkeep::Postgres::is_url(state) {
        let ttl = Duration::from_secs(setting("GATEWAY_LEASE_SECONDS", "30")?);
        let settings = storage::PostgresSettings::default().with_lease_ttl(ttl);
        return Ok(Sessions::builder(turnkeep::Postgres::connect_with(state, settings).await?));
    }
    if state.contains("://") {
        return Err("GATEWAY_STATE takes a folder, or postgres://… with --features postgres".into());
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
        let finished = turn.finish().await;
        match answered.and(finished.map_err(AnyError::from)) {
            Ok(report) => client.send("done", json!({"contextTokens": report.context_tokens()})),
            Err(error) => client.send("error", json!({"error": error.to_string()})),
        }
    });
    Ok(Sse::new(futures_lite::stream::poll_fn(move |context| events.poll_recv(context))))
}

impl Gateway {
    async fn answer(&self, turn: &mut Turn, id: EntryId, client: &Client) -> Result<(), AnyError> {
        let reply = loop {
            let Step::Send(prompt) = turn.prepare(&self.request).await? else { continue };
            let (url, listener) = (self.model_url.clone(), client.clone());
            let call = move || call_model(url.as_deref(), &prompt, &listener);
            match tokio::task::spawn_blocking(call).await? {
                Ok(reply) => break reply,
                Err(failure) => {
                    if turn.recover(failure).await? == Diagnosis::Transient {
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                    client.send("restart", json!({}));
                }
            }
        };
        turn.append_once(id, reply).await?;
        Ok(())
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
        match turn.branch().items().last().map(|item| item.message().role()) {
            Some(Role::User) => self.answer(turn, id, client).await,
            // The reply to a later message has covered this one.
            _ => Ok(()),
        }
    }

    async fn key(&self, user: &str) -> Result<SessionKey, Refusal> {
        self.sessions.find(&Inbound::direct("web", user)).await?.ok_or_else(Refusal::no_session)
    }
}

/// Shows the reply as it comes, less any `NO_REPLY`, and gives the whole of it to be stored.
fn call_model(url: Option<&str>, prompt: &Prompt, client: &Client) -> Result<Message, Failure> {
    let mut filter = SilentFilter::new();
    let on_text = |text: &str| client.show(filter.push(text));
    let reply = match url {
        Some(url) => stream_completion(url, prompt, on_text)?,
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

fn stream_completion(
    url: &str,
    prompt: &Prompt,
    mut on_text: impl FnMut(&str),
) -> Result<Message, Failure> {
    let body = prompt.body().with_field("stream", true);
    let body = body.with_field("stream_options", json!({"include_usage": true}));
    let response = ureq::post(format!("{}/chat/completions", url.trim_end_matches('/')))
        .config()
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_mins(2)))
        .build()
        .content_type("application/json")
        .send(serde_json::to_vec(&body).map_err(failure)?)
        .map_err(failure)?;
    let (status, mut body) = (response.status(), response.into_body());
    if !status.is_success() {
        return Err(failure(body.read_to_string().map_err(failure)?).with_status(status.as_u16()));
    }

    let (mut text, mut ending, mut usage) = (String::new(), None, Value::Null);
    for line in BufReader::new(body.into_reader()).lines() {
        let line = line.map_err(failure)?;
        let Some(data) = line.strip_prefix("data:").filter(|data| data.trim() != "[DONE]") else {
            continue;
        };
        let chunk: Value = serde_json::from_str(data).map_err(failure)?;
        if !chunk["error"].is_null() {
            return Err(failure(data));
        }
        let piece = chunk["choices"][0]["delta"]["content"].as_str().unwrap_or_default();
        on_text(piece);
        text.push_str(piece);
        ending = chunk["choices"][0]["finish_reason"].as_str().map(str::to_owned).or(ending);
        if chunk["usage"].is_object() {
            usage = chunk["usage"].clone();
        }
    }
    let ending = ending.ok_or_else(|| failure("connection closed before the reply ended"))?;
    let choice = json!({"message": {"content": text}, "finish_reason": ending});
    let whole = json!({"choices": [choice], "usage": usage}).to_string();
    prompt.model().read_reply(whole.as_bytes(), SystemTime::now()).map_err(failure)
}

fn failure(error: impl ToString) -> Failure {
    Failure::new(error.to_string())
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
