//! A rig agent whose conversation outlives the process and never outgrows the model's window.

mod convert;

use std::process::ExitCode;
use std::time::Duration;

use rig_agent::completion::PromptError;
use rig_agent::{Agent, AgentBuilder};
use rig_core::providers::openai::OpenAIConfig;
use rig_core::providers::openai::wire::LLAMACPP;
use turnkeep::compaction::CompactionSettings;
use turnkeep::{
    Api, Config, Diagnosis, Failure, Files, Message, Model, Request, SessionKey, Sessions, Step,
    SummaryError, SummaryReply, SummaryRequest, Turn,
};

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = chat().await else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

async fn chat() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, name, window, folder] = arguments.as_slice() else {
        return Err("usage: cargo run -- URL MODEL WINDOW_TOKENS STATE_FOLDER".into());
    };
    let window = window.parse().map_err(|_| format!("{window:?} is not a number of tokens"))?;
    let client = OpenAIConfig::with_key(&LLAMACPP, "").with_base_url(url).client();
    let agent = AgentBuilder::new(client.chat(name)).build();
    let request = Request::new(Model::new(Api::OpenAiChat, name, window).with_provider("llamacpp"))
        .with_system("You are a helpful assistant. Answer briefly.")
        .with_max_output_tokens(128);

    // A small model often fails to write a usable summary. Excerpts then stand in for it.
    let compaction = CompactionSettings::default().with_extractive_fallback(true);
    let summarizer = agent.clone();
    let sessions = Sessions::builder(Files::open(folder)?)
        .config(Config::default().with_compaction(compaction))
        .summarizer(move |request| summarize(summarizer.clone(), request))
        .build()?;

    for line in std::io::stdin().lines() {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        let mut turn = sessions.begin_key(&SessionKey::new("rig")).await?;
        turn.append(Message::user(line)).await?;
        let reply = answer(&agent, &mut turn, &request).await;
        if let Ok(reply) = &reply {
            println!("{reply}");
        }
        for compaction in turn.finish().await?.compactions() {
            eprintln!("(compacted {} tokens of history)", compaction.tokens_before());
        }
        reply?;
    }
    Ok(())
}

/// Runs the agent on the history that turnkeep prepares, and stores what the run added.
async fn answer(agent: &Agent, turn: &mut Turn, request: &Request) -> Result<String> {
    let response = loop {
        let Step::Send(prompt) = turn.prepare(request).await? else { continue };
        let mut history: Vec<_> = prompt.messages().filter_map(convert::to_rig).collect();
        let newest = history.pop().ok_or("the prompt has no message")?;
        let run = agent.prompt(newest).history(history).preamble(prompt.system());
        match run.max_tokens(prompt.max_output_tokens()).await {
            Ok(response) => break response,
            Err(error) => {
                if turn.recover(failure(&error)).await? == Diagnosis::Transient {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    };
    for message in convert::added_by(&response) {
        turn.append(message).await?;
    }
    Ok(response.output())
}

async fn summarize(agent: Agent, request: SummaryRequest) -> Result<SummaryReply, SummaryError> {
    let run = agent.prompt(request.user()).preamble(request.system());
    let response = run.max_tokens(request.max_output_tokens()).await;
    let response = response.map_err(|error| SummaryError::from(failure(&error)))?;
    // The reply's stop reason shows a summary that was cut short.
    let reply = convert::added_by(&response).pop();
    Ok(reply.as_ref().map_or_else(|| SummaryReply::new(""), SummaryReply::from))
}

/// The provider's own words and status, from which turnkeep tells what would cure the failure.
fn failure(error: &PromptError) -> Failure {
    let text = error.provider_response_body().map_or_else(|| error.to_string(), str::to_owned);
    match error.provider_response_status() {
        Some(status) => Failure::new(text).with_status(status.as_u16()),
        None => Failure::new(text),
    }
}
