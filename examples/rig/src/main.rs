//! A rig agent whose conversation outlives the process and never outgrows the model's window.

use std::process::ExitCode;

use rig_agent::AgentBuilder;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::providers::openai::wire::LLAMACPP;
use turnkeep::compaction::CompactionSettings;
use turnkeep::{Api, Config, Files, Model, SessionKey, Sessions};
use turnkeep_rig_example::{Keeper, Result, summarizer};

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
    let model = Model::new(Api::OpenAiChat, name, window).with_provider("llamacpp");
    let client = OpenAIConfig::with_key(&LLAMACPP, "").with_base_url(url).client();
    let agent = AgentBuilder::new(client.chat(name))
        .preamble("You are a helpful assistant. Answer briefly.")
        .max_tokens(128)
        .build();

    // A small model often fails to write a usable summary. Excerpts then stand in for it.
    let compaction = CompactionSettings::default().with_extractive_fallback(true);
    let sessions = Sessions::builder(Files::open(folder)?)
        .config(Config::default().with_compaction(compaction))
        .summarizer(summarizer(client.chat(name)))
        .build()?;

    for line in std::io::stdin().lines() {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        let turn = sessions.begin_key(&SessionKey::new("rig")).await?;
        let mut keeper = Keeper::new(turn, model.clone());
        let response = keeper.run(&agent, line.into()).await;
        if let Ok(response) = &response {
            println!("{}", response.output());
        }
        for compaction in keeper.finish().await?.compactions() {
            eprintln!("(compacted {} tokens of history)", compaction.tokens_before());
        }
        response?;
    }
    Ok(())
}
