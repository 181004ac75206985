//! `turnkeep export`: streams a whole conversation to standard output.

use std::path::PathBuf;

use turnkeep::Api;

use crate::context::api_parser;
use crate::failure::{Result, warn};
use crate::home::Home;
use crate::output::Output;
use crate::wording::count;
use crate::{history, transcript};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A session's key, or a transcript's path
    #[arg(value_name = "KEY|FILE")]
    session: PathBuf,
    /// Write the active branch as this API's messages [default: a transcript, with every branch]
    #[arg(long, value_parser = api_parser())]
    api: Option<Api>,
    /// Include the sessions from before the conversation's resets
    #[arg(long)]
    earlier_sessions: bool,
}

pub(crate) async fn run(arguments: Arguments, home: &Home, output: &mut Output) -> Result {
    let Arguments { session, api, earlier_sessions } = arguments;
    let mut reader = transcript::open(home, &session).await?;
    if transcript::as_key(&session).is_none() {
        reader = reader.with_predecessors().await?;
    }
    if earlier_sessions {
        reader = reader.with_earlier_sessions().await?;
    }
    transcript::warn_of_damage(&session, reader.outline().await?.damage());
    let mut export = match api {
        Some(api) => {
            reader
                .export_for(&history::model(&reader.context().await?, api, None, u64::MAX))
                .await?
        }
        None => reader.export().await?,
    };
    while let Some(chunk) = export.next_chunk().await? {
        output.json_text(&chunk);
    }
    if !export.repairs().is_empty() {
        let changes = count(export.repairs().len(), "change");
        warn(format_args!("this API's format needed {changes}; without --api, nothing is changed"));
    }
    Ok(())
}
