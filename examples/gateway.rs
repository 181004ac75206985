//! A chat service on loopback, with one session for each user.
//!
//! ```sh
//! cargo run --features sqlite --example gateway
//! curl -N localhost:8080/messages --json '{"user": "ada", "id": "1", "text": "Hello!"}'
//! curl 'localhost:8080/history?user=ada&limit=20'    # add `&before=` and a page's `older`
//! curl 'localhost:8080/status?user=ada'
//! curl -N localhost:8080/messages --json '{"user": "ada", "id": "2", "text": "Hi!", "replaces": "message:1"}'
//! curl -N localhost:8080/regenerate --json '{"user": "ada", "id": "3", "replaces": "reply:2"}'
//! curl 'localhost:8080/export?user=ada'
//! curl -X DELETE 'localhost:8080/messages?user=ada&id=message:1'
//! curl -X DELETE 'localhost:8080/users?user=ada'
//! ```
//!
//! Give any of them a `chat` to use one of the user's named chats, which `/chats?user=ada` lists.
//!
//! A message that gets status 200 is stored. Its reply follows as server-sent events: `text` for
//! each piece, `tool` when the model calls one, `restart` if the pieces since the last `tool` are
//! void, and then `done` or `error`. After any failure, send the message again with the same `id`:
//! it is stored once and answered once.
//!
//! The model also writes the summaries, in the background and from its cache where it can. `/status`
//! shows the tokens that they and the replies have taken.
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
#[path = "support/conversations.rs"]
mod conversations;
#[path = "support/tools.rs"]
mod tools;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::str::FromStr;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::post;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use turnkeep::compaction::CompactionSettings;
use turnkeep::transcript::Item;
use turnkeep::{
    Api, Background, Config, Delta, EntryId, Extractive, Failure, Files, Message, Model, Prompt,
    Request, Role, Sessions, SessionsBuilder, SilentFilter, Step, SummaryError, SummaryReply,
    SummaryRequest, Turn, deliverable,
};

use self::conversations::Refusal;

type AnyError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
struct Gateway {
    sessions: Sessions,
    request: Request,
    /// `None` echoes.
    server: Option<client::Client>,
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
    let builder = open(&state).await?;
    let sessions = match server.clone() {
        Some(server) => {
            let model = model.clone();
            // A small model may never write a usable summary.
            let compaction = CompactionSettings::default().with_extractive_fallback(true);
            let builder = builder.config(Config::default().with_compaction(compaction));
            builder.summarizer(move |request| summarize(server.clone(), model.clone(), request))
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
        .route("/regenerate", post(regenerate))
        .with_state(Gateway { sessions: sessions.clone(), request, server });
    Ok(axum::serve(listener, routes.merge(conversations::routes(sessions))).await?)
}

async fn summarize(
    server: client::Client,
    model: Model,
    request: SummaryRequest,
) -> Result<SummaryReply, SummaryError> {
    let prompt = Prompt::for_cached_summary(&request)
        .unwrap_or_else(|| Prompt::for_summary(&model, &request));
    let call = move || server.stream(&prompt, drop).map(|reply| prompt.summary_reply(&reply));
    let reply = tokio::task::spawn_blocking(call).await.map_err(SummaryError::failed)??;
    // Under a name of their own, the summaries have their own line in the session's totals.
    Ok(reply.with_model("summaries"))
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
        let settings = turnkeep::storage::PostgresSettings::default().with_lease_ttl(ttl);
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
    chat: Option<String>,
    id: String,
    #[serde(default)]
    text: String,
    /// The message that is edited, or the reply that is regenerated.
    replaces: Option<EntryId>,
}

async fn receive(
    State(gateway): State<Gateway>,
    Json(incoming): Json<Incoming>,
) -> Result<impl IntoResponse, Refusal> {
    if incoming.id.is_empty() || incoming.text.trim().is_empty() {
        return Err(Refusal(StatusCode::BAD_REQUEST, "give the message an id and a text".into()));
    }
    let id = EntryId::new(format!("message:{}", incoming.id));
    let mut turn = gateway.begin(&incoming, &id).await?;
    let is_new = turn.append_once(id, Message::user(&incoming.text)).await?;
    Ok(respond(gateway, turn, incoming.id, is_new))
}

async fn regenerate(
    State(gateway): State<Gateway>,
    Json(incoming): Json<Incoming>,
) -> Result<impl IntoResponse, Refusal> {
    if incoming.id.is_empty() || incoming.replaces.is_none() {
        return Err(Refusal(
            StatusCode::BAD_REQUEST,
            "give an id, and the reply that it replaces".into(),
        ));
    }
    let turn = gateway.begin(&incoming, &EntryId::new(format!("reply:{}", incoming.id))).await?;
    Ok(respond(gateway, turn, incoming.id, false))
}

fn respond(gateway: Gateway, mut turn: Turn, id: String, is_new: bool) -> impl IntoResponse {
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
    Sse::new(futures_lite::stream::poll_fn(move |context| events.poll_recv(context)))
}

impl Gateway {
    /// Begins a turn at the place where the entry `new` belongs, unless an earlier attempt stored that.
    async fn begin(&self, incoming: &Incoming, new: &EntryId) -> turnkeep::Result<Turn> {
        let Incoming { user, chat, replaces, .. } = incoming;
        let mut turn = self.sessions.begin(&conversations::inbound(user, chat.as_deref())).await?;
        if chat.is_some() && !turn.row().contains("chat") {
            turn.update_row(|row| row.set_lasting("chat", chat)).await?;
        }
        if let Some(old) = replaces
            && turn.reader().entry(new).await?.is_none()
        {
            turn.rewind(old).await?;
        }
        Ok(turn)
    }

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
