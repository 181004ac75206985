//! The `turnkeep` command: inspects and maintains transcripts and stores.
//!
//! It uses the library's public API alone, and holds no policy.

mod cleanup;
mod context;
mod copy;
mod doctor;
mod erase;
mod export;
mod failure;
mod history;
mod home;
mod limits;
mod openclaw;
mod output;
mod place;
mod printable;
mod progress;
mod safety;
mod search;
mod sessions;
mod status;
mod table;
mod tail;
mod tokens;
mod transcript;
mod tree;
mod wording;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use crate::failure::Result;
use crate::home::Home;
use crate::output::Output;

/// Look into an agent's sessions and transcripts, and look after them
#[derive(Parser)]
#[command(name = "turnkeep", version)]
struct Arguments {
    /// Where sessions are kept: a state folder, a SQLite file or a postgres:// URL
    /// [default: the folder $OPENCLAW_STATE_DIR, or ~/.openclaw]
    #[arg(long, global = true, value_name = "PLACE", display_order = 100)]
    state: Option<PathBuf>,
    /// The config file [default: $OPENCLAW_CONFIG_PATH, or openclaw.json in the state folder]
    #[arg(long, global = true, value_name = "PATH", display_order = 100)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what a model would be given from a transcript, and where the tokens go
    Context(context::Arguments),
    /// Show the last messages of a transcript
    Tail(tail::Arguments),
    /// Show the branches, labels and compactions of a transcript
    Tree(tree::Arguments),
    /// Search all that a conversation has said since its last reset
    Search(search::Arguments),
    /// Write a whole conversation to standard output, as a transcript or in an API's format
    Export(export::Arguments),
    /// Estimate the tokens of a text
    Tokens(tokens::Arguments),
    /// List sessions, newest first, or clean them up
    Sessions {
        #[command(flatten)]
        arguments: sessions::Arguments,
        #[command(subcommand)]
        job: Option<SessionsJob>,
    },
    /// Show how full each session's context is, or all about one session
    Status(status::Arguments),
    /// Erase a conversation for good, with its threads and subagents
    Erase(erase::Conversation),
    /// Look after agents
    Agents {
        #[command(subcommand)]
        job: AgentsJob,
    },
    /// Find damaged stores and transcripts, stale locks and legacy config keys
    Doctor(doctor::Arguments),
    /// Copy all sessions from one state folder or database to another
    Copy(copy::Arguments),
}

#[derive(Subcommand)]
enum SessionsJob {
    /// Remove old sessions, archives and files that nothing refers to
    Cleanup(cleanup::Arguments),
}

#[derive(Subcommand)]
enum AgentsJob {
    /// Erase all of an agent's conversations for good
    Delete(erase::Agent),
}

fn main() -> ExitCode {
    let mut output = Output::new();
    let outcome = match Arguments::try_parse() {
        Ok(arguments) => futures_lite::future::block_on(run(arguments, &mut output)),
        Err(error) if asks_for_help(error.kind()) => error.exit(),
        Err(error) => {
            failure::report_usage(&error);
            return ExitCode::from(2);
        }
    };
    match outcome.and(output.finish()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            failure::report(&error.to_string());
            ExitCode::FAILURE
        }
    }
}

async fn run(Arguments { state, config, command }: Arguments, output: &mut Output) -> Result {
    let home = Home::from_env(state, config)?;
    match command {
        Command::Context(arguments) => context::run(arguments, &home, output).await,
        Command::Tail(arguments) => tail::run(arguments, &home, output).await,
        Command::Tree(arguments) => tree::run(arguments, &home, output).await,
        Command::Search(arguments) => search::run(arguments, &home, output).await,
        Command::Export(arguments) => export::run(arguments, &home, output).await,
        Command::Erase(arguments) => erase::conversation(arguments, &home, output).await,
        Command::Agents { job: AgentsJob::Delete(arguments) } => {
            erase::agent(arguments, &home, output).await
        }
        Command::Tokens(arguments) => tokens::run(arguments, output),
        Command::Sessions { arguments, job: None } => sessions::run(arguments, &home, output).await,
        Command::Sessions { arguments, job: Some(SessionsJob::Cleanup(cleanup)) } => {
            cleanup::run(arguments, cleanup, &home, output).await
        }
        Command::Status(arguments) => status::run(arguments, &home, output).await,
        Command::Doctor(arguments) => doctor::run(arguments, &home, output).await,
        Command::Copy(arguments) => copy::run(arguments, output).await,
    }
}

fn asks_for_help(kind: ErrorKind) -> bool {
    use ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, DisplayVersion};
    matches!(kind, DisplayHelp | DisplayVersion | DisplayHelpOnMissingArgumentOrSubcommand)
}
