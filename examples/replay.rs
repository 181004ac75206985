//! Feeds a recorded transcript through turnkeep as a host would, and charts the size of the context.
//!
//! No model is called: the replies are the recorded ones, and the summaries are extractive.
//!
//! ```text
//! cargo run --release --example replay -- --help
//! ```

#[path = "support/chart.rs"]
mod chart;
#[path = "support/recording.rs"]
mod recording;
#[path = "support/terminal.rs"]
mod terminal;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use futures_lite::future::block_on;
use lexopt::prelude::*;
use serde_json::json;
use turnkeep::compaction::Budget;
use turnkeep::context::EngineSettings;
use turnkeep::pruning::{PruningMode, PruningSettings};
use turnkeep::{
    Api, Config, Durability, Extractive, Files, Inbound, ManualClock, Prompt, Request, Role,
    Sessions, Step, Turn, TurnReport,
};

use chart::Chart;
use recording::{Recorded, Recording};
use terminal::{Result, value_of};

const HELP: &str = "\
Usage: replay [FILE] [OPTIONS]

Replays the transcript FILE, or a built-in sample, and charts the size of the context.

  --window N      the model's window in tokens (default 16000)
  --api API       anthropic-messages (default), openai-completions, openai-responses,
                  google-generative-ai or bedrock-converse-stream
  --engine ID     legacy (default) or recall
  --pruning MODE  off, cache-ttl (default) or cost
  --state DIR     keep the session in DIR, not in a temporary folder
  --requests OUT  write each request body to OUT, one a line
  --json          print the totals as JSON, and leave the transcript that they name in place";

const SYSTEM_PROMPT: &str = "You are a careful assistant. Use the tools when they help.";

struct Options {
    file: Option<PathBuf>,
    window: u64,
    api: Api,
    engine: String,
    pruning: PruningMode,
    state: Option<PathBuf>,
    requests: Option<PathBuf>,
    json: bool,
}

fn main() -> ExitCode {
    terminal::exit_code("replay", block_on(run()))
}

async fn run() -> Result<()> {
    let Some(options) = Options::parse()? else { return Ok(writeln!(io::stdout(), "{HELP}")?) };
    let recording = options.file.as_deref().map_or_else(Recording::sample, Recording::read)?;
    let config = config(&options);
    let budget = Budget::new(options.window, config.compaction())?;

    let mut temporary = None;
    let state = match &options.state {
        Some(folder) => folder,
        None => temporary.insert(tempfile::tempdir()?).path(),
    };
    let clock = ManualClock::new(recording.start());
    let sessions = Sessions::builder(Files::open(state)?)
        .config(config)
        .summarizer(Extractive)
        .clock(clock.clone())
        .durability(Durability::Process)
        .build()?;
    if sessions.engines().health().active() != options.engine {
        return Err(format!("there is no engine {:?}; use legacy or recall", options.engine).into());
    }

    let request = Request::new(recording.model(options.api, options.window))
        .with_system(SYSTEM_PROMPT)
        .with_tools(recording.tools(sessions.engine_tools()));
    let bodies = options.requests.as_deref().map(create).transpose()?;
    let mut host = Host { sessions, clock, request, bodies, chart: Chart::new(budget) };
    let report = host.replay(&recording).await?;

    if options.json {
        let _kept = temporary.map(tempfile::TempDir::keep);
        let totals = json!({
            "key": report.key(),
            "transcript": report.transcript(),
            "requests": host.chart.requests(),
            "compactions": host.chart.compactions(),
            "maxPromptTokens": host.chart.largest_prompt(),
        });
        return Ok(writeln!(io::stdout(), "{totals}")?);
    }
    write!(io::stdout(), "{recording}, replayed for {}\n\n{}", options.api, host.chart)?;
    if options.state.is_some() {
        writeln!(io::stdout(), "The transcript is {}", report.transcript())?;
    }
    Ok(())
}

fn config(options: &Options) -> Config {
    Config::default()
        .with_pruning(PruningSettings::default().with_mode(options.pruning))
        .with_engines(EngineSettings::default().with_slot(&options.engine))
}

struct Host {
    sessions: Sessions,
    clock: ManualClock,
    request: Request,
    bodies: Option<File>,
    chart: Chart,
}

impl Host {
    /// Gives the report of the last turn.
    async fn replay(&mut self, recording: &Recording) -> Result<TurnReport> {
        let inbound = Inbound::direct("replay", "recording");
        // An earlier replay into the same folder is archived, not continued.
        let key = self.sessions.route(&inbound).await?;
        if self.sessions.row(&key).await?.is_some() {
            self.sessions.reset(&key).await?;
        }
        let mut last = None;
        for messages in recording.turns() {
            last = Some(self.take_turn(&inbound, messages).await?);
        }
        Ok(last.ok_or("the transcript has no messages to replay")?)
    }

    async fn take_turn(&mut self, inbound: &Inbound, messages: &[Recorded]) -> Result<TurnReport> {
        self.clock.set(messages[0].time);
        let mut turn = self.sessions.begin(inbound).await?;
        for Recorded { time, message } in messages {
            self.clock.set(*time);
            if message.role() == Role::Assistant {
                let prompt = self.prepare(&mut turn).await?;
                self.chart.add_request(prompt.report(), turn.compactions());
                self.send(&prompt)?;
            }
            turn.append(message.clone()).await?;
        }
        let report = turn.finish().await?;
        self.chart.end_turn(report.compactions());
        Ok(report)
    }

    /// Preparing again declines a memory flush, for which a recording has no replies.
    async fn prepare(&self, turn: &mut Turn) -> Result<Prompt> {
        loop {
            if let Step::Send(prompt) = turn.prepare(&self.request).await? {
                return Ok(prompt);
            }
        }
    }

    /// This is where a real host calls its model.
    fn send(&mut self, prompt: &Prompt) -> Result<()> {
        let Some(bodies) = &mut self.bodies else { return Ok(()) };
        let line = serde_json::to_string(&prompt.body())?;
        Ok(writeln!(bodies, "{line}").map_err(|error| format!("--requests: {error}"))?)
    }
}

fn create(path: &Path) -> Result<File> {
    Ok(File::create(path).map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}

impl Options {
    /// `None` asks for the help.
    fn parse() -> Result<Option<Self>> {
        let mut options = Self {
            file: None,
            window: 16_000,
            api: Api::AnthropicMessages,
            engine: "legacy".to_owned(),
            pruning: PruningMode::AllModels,
            state: None,
            requests: None,
            json: false,
        };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("window") => options.window = value_of("--window", &mut parser)?,
                Long("api") => options.api = value_of("--api", &mut parser)?,
                Long("engine") => options.engine = value_of("--engine", &mut parser)?,
                Long("pruning") => {
                    options.pruning = match value_of::<String>("--pruning", &mut parser)?.as_str() {
                        "off" => PruningMode::Off,
                        "cache-ttl" => PruningMode::AllModels,
                        "cost" => PruningMode::Cost,
                        other => {
                            let hint = "use off, cache-ttl or cost";
                            return Err(format!("--pruning: {other:?} is no mode; {hint}").into());
                        }
                    }
                }
                Long("state") => options.state = Some(parser.value()?.into()),
                Long("requests") => options.requests = Some(parser.value()?.into()),
                Long("json") => options.json = true,
                Short('h') | Long("help") => return Ok(None),
                Value(file) if options.file.is_none() => options.file = Some(file.into()),
                other => return Err(format!("{}; see --help", other.unexpected()).into()),
            }
        }
        let real = |path: &Option<PathBuf>| fs::canonicalize(path.as_ref()?).ok();
        if real(&options.file).is_some_and(|file| Some(file) == real(&options.requests)) {
            return Err("--requests would overwrite the recording; name another file".into());
        }
        Ok(Some(options))
    }
}
