//! A terminal chat with a server of OpenAI's or Anthropic's APIs, which also writes the summaries.
//!
//! Everything blocks: there is no async runtime, only `block_on`.
//!
//! ```text
//! cargo run --example chat -- --endpoint http://127.0.0.1:8080 --model NAME --window 8192
//! ```

#[path = "support/client.rs"]
mod client;
#[path = "support/terminal.rs"]
mod terminal;
#[path = "support/tools.rs"]
mod tools;

use std::future::ready;
use std::io::{self, BufRead, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use futures_lite::future::block_on;
use lexopt::prelude::*;
use turnkeep::compaction::CompactionSettings;
use turnkeep::{
    Api, CompactionReport, Config, Delta, Diagnosis, Files, Inbound, Message, Model, Prompt,
    Request, Sessions, SilentFilter, Start, Step, Summarizer, SummaryReply, SummaryRequest, Turn,
};

use client::Client;
use terminal::{Result, one_line, printable, value_of};

const HELP: &str = "\
Usage: chat --endpoint URL --model NAME [OPTIONS]

Chats with a model, whose replies are streamed. Each line of input is one message.

  --endpoint URL  the server, such as http://127.0.0.1:8080/v1
  --model NAME    the model, which also writes the summaries
  --api NAME      openai-completions (default), openai-responses or anthropic-messages
  --window N      its window in tokens (default 8192)
  --max-tokens N  a limit on each reply and summary, for a slow model
  --state DIR     where the conversation is kept (default ./chat-state)

The key, if the server needs one, comes from OPENAI_API_KEY, or for
anthropic-messages from ANTHROPIC_API_KEY.
For an https endpoint, build with --features ureq/rustls.";

const COMMANDS: &str = "/new starts afresh, /compact [FOCUS] summarises, /status shows the size.";
const SYSTEM_PROMPT: &str = "You are a helpful assistant. Keep your answers short.";

struct Options {
    endpoint: String,
    api: Api,
    model: String,
    window: u64,
    max_tokens: Option<u64>,
    state: PathBuf,
}

fn main() -> ExitCode {
    terminal::exit_code("chat", block_on(run()))
}

async fn run() -> Result<()> {
    let Some(options) = Options::parse()? else { return Ok(writeln!(io::stdout(), "{HELP}")?) };
    let chat = Chat::open(&options)?;
    if io::stdin().is_terminal() {
        writeln!(io::stdout(), "{COMMANDS}")?;
    }
    while let Some(line) = read_line()? {
        match line.split_once(' ').unwrap_or((&line, "")) {
            ("", _) => {}
            ("/status", _) => chat.show_status().await?,
            ("/compact", focus) => chat.compact(focus.trim()).await?,
            _ => chat.take_turn(&line).await?,
        }
    }
    Ok(())
}

struct Chat {
    sessions: Sessions,
    client: Client,
    request: Request,
}

impl Chat {
    fn open(options: &Options) -> Result<Self> {
        let key = if options.api == Api::AnthropicMessages {
            "ANTHROPIC_API_KEY"
        } else {
            "OPENAI_API_KEY"
        };
        let client = Client::new(&options.endpoint, options.api, std::env::var(key).ok())?;
        let mut model = client.model(&options.model, options.window);
        if let Some(tokens) = options.max_tokens {
            model = model.with_max_output_tokens(tokens);
        }
        // A small model often fails to write a usable summary. Excerpts then stand in for one.
        let config = Config::default()
            .with_compaction(CompactionSettings::default().with_extractive_fallback(true));
        let sessions = Sessions::builder(Files::open(&options.state)?)
            .config(config)
            .summarizer(summarizer(client.clone(), model.clone()))
            .build()?;
        let request = Request::new(model).with_system(SYSTEM_PROMPT).with_tools([tools::clock()]);
        Ok(Self { sessions, client, request })
    }

    /// `/new` comes here too, since `begin` knows it as a reset trigger.
    async fn take_turn(&self, line: &str) -> Result<()> {
        let mut turn = self.sessions.begin(&inbound().with_text(line)).await?;
        if let Start::RolledOver(_) = turn.started() {
            note("new session")?;
        }
        let text = turn.text_after_trigger().unwrap_or(line);
        let answered = match text {
            "" => Ok(()),
            _ => self.answer(Message::user(text), &mut turn).await,
        };
        let report = turn.finish().await;
        answered?;
        let report = report?;
        report.compactions().iter().try_for_each(note_compaction)?;
        report.miscount().iter().try_for_each(note)?;
        report.setbacks().iter().try_for_each(note)
    }

    async fn answer(&self, question: Message, turn: &mut Turn) -> Result<()> {
        turn.append(question).await?;
        for _ in 0..tools::MAX_STEPS {
            let reply = self.call_model(turn).await?;
            turn.append(reply.clone()).await?;
            turn.append_all(reply.tool_calls().map(tools::run)).await?;
            if !tools::goes_on(&reply) {
                return reply.error_message().map_or(Ok(()), note);
            }
        }
        note("the model did not stop calling tools")
    }

    async fn call_model(&self, turn: &mut Turn) -> Result<Message> {
        loop {
            // There is no workspace to write notes to, so a memory flush is passed over.
            let Step::Send(prompt) = turn.prepare(&self.request).await? else { continue };
            let mut screen = Screen::default();
            let outcome = self.client.stream(&prompt, |delta| screen.show(delta));
            screen.finish()?;
            match outcome {
                Ok(reply) => return Ok(reply),
                Err(failure) => {
                    if let Diagnosis::Overflow(_) = turn.recover(failure).await? {
                        note("the server found the prompt too long")?;
                    }
                    std::thread::sleep(turn.retry_delay());
                }
            }
        }
    }

    async fn compact(&self, focus: &str) -> Result<()> {
        let key = self.sessions.route(&inbound()).await?;
        let focus = Some(focus).filter(|focus| !focus.is_empty());
        match self.sessions.compact(&key, &self.request, focus).await {
            Ok(Some(compaction)) => note_compaction(&compaction),
            Ok(None) | Err(turnkeep::Error::NoSession { .. }) => note("nothing to compact"),
            Err(error) => Err(error.into()),
        }
    }

    async fn show_status(&self) -> Result<()> {
        let key = self.sessions.route(&inbound()).await?;
        let Some(status) = self.sessions.status(&key).await? else { return note("no session yet") };
        let tokens = status.context_tokens().unwrap_or_default();
        let window = status.window().unwrap_or(self.request.model().window());
        let compactions = status.compaction_count();
        note(format!("{key}: {tokens} of {window} tokens, automatic compactions: {compactions}"))
    }
}

/// Prints one reply as it arrives, less any `NO_REPLY`.
#[derive(Default)]
struct Screen {
    filter: SilentFilter,
    has_printed: bool,
    calls: Vec<String>,
}

impl Screen {
    fn show(&mut self, delta: Delta) {
        match delta {
            Delta::Text(text) => {
                let text = printable(self.filter.push(&text));
                self.has_printed |= !text.is_empty();
                // A closed terminal is noticed when the reply is finished.
                write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush()).ok();
            }
            Delta::Call { name, .. } => self.calls.push(name),
            _ => {}
        }
    }

    fn finish(self) -> Result<()> {
        let rest = printable(&self.filter.finish());
        if self.has_printed || !rest.is_empty() {
            writeln!(io::stdout(), "{rest}")?;
        }
        self.calls.iter().try_for_each(|name| note(format!("called {name}")))
    }
}

fn inbound() -> Inbound {
    Inbound::without_peer("terminal").with_authorized(true)
}

/// The call blocks, so its future is ready at once.
fn summarizer(client: Client, model: Model) -> impl Summarizer {
    move |request: SummaryRequest| {
        let reply = client.stream(&Prompt::for_summary(&model, &request), drop);
        ready(reply.map(|reply| SummaryReply::from(&reply)).map_err(Into::into))
    }
}

fn read_line() -> Result<Option<String>> {
    if io::stdin().is_terminal() {
        write!(io::stdout(), "> ")?;
        io::stdout().flush()?;
    }
    let mut line = Vec::new();
    let is_end = io::stdin().lock().read_until(b'\n', &mut line)? == 0;
    let line = String::from_utf8_lossy(&line);
    Ok((!is_end).then(|| line.trim_start_matches('\u{feff}').trim().to_owned()))
}

fn note(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "[{}]", one_line(text))?)
}

fn note_compaction(compaction: &CompactionReport) -> Result<()> {
    let (reason, before) = (compaction.reason().as_str(), compaction.tokens_before());
    let after = compaction.tokens_after().map_or("fewer".to_owned(), |tokens| tokens.to_string());
    note(format!("compacted from {before} tokens to {after} ({reason})"))
}

impl Options {
    /// `None` asks for the help.
    fn parse() -> Result<Option<Self>> {
        let (mut endpoint, mut model, mut max_tokens) = (None, None, None);
        let (mut api, mut window, mut state) = (Api::OpenAiChat, 8192, PathBuf::from("chat-state"));
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("endpoint") => endpoint = Some(parser.value()?.string()?),
                Long("model") => model = Some(parser.value()?.string()?),
                Long("api") => api = parser.value()?.string()?.parse()?,
                Long("window") => window = value_of("--window", &mut parser)?,
                Long("max-tokens") => max_tokens = Some(value_of("--max-tokens", &mut parser)?),
                Long("state") => state = parser.value()?.into(),
                Short('h') | Long("help") => return Ok(None),
                other => return Err(format!("{}; see --help", other.unexpected()).into()),
            }
        }
        let endpoint = endpoint.ok_or("--endpoint is required; see --help")?;
        let model = model.ok_or("--model is required; see --help")?;
        Ok(Some(Self { endpoint, api, model, window, max_tokens, state }))
    }
}
