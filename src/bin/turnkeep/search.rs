//! `turnkeep search`: prints the messages that best match a query.

use std::path::PathBuf;

use crate::failure::Result;
use crate::home::Home;
use crate::output::Output;
use crate::transcript;
use crate::wording::time;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A transcript's path, or a session's key. The files that it succeeded are searched too
    #[arg(value_name = "FILE|KEY")]
    file: PathBuf,
    /// The words to look for
    #[arg(required = true)]
    query: Vec<String>,
    /// The most hits to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    limit: usize,
    /// Search the sessions from before the conversation's resets too
    #[arg(long)]
    earlier_sessions: bool,
    /// Print an array of hits, each with entryId, role, timestamp and excerpt
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, home: &Home, output: &mut Output) -> Result {
    let Arguments { file, query, limit, earlier_sessions, json } = arguments;
    let query = query.join(" ");
    if query.trim().is_empty() {
        return Err("the query is empty; give a word or more to look for".into());
    }
    let (outline, hits) = transcript::read(home, &file, async |reader| {
        let mut reader = reader.clone();
        if transcript::as_key(&file).is_none() {
            reader = reader.with_predecessors().await?;
        }
        if earlier_sessions {
            reader = reader.with_earlier_sessions().await?;
        }
        Ok((reader.outline().await?, reader.search(&query, limit).await?))
    })
    .await?;
    transcript::warn_of_damage(&file, outline.damage());
    if json {
        output.json(&hits);
        return Ok(());
    }
    if hits.is_empty() {
        output.line("No message matches.");
    }
    for (position, hit) in hits.iter().enumerate() {
        if position > 0 {
            output.blank_line();
        }
        let mut heading =
            format!("{}  {}  {}", time(hit.timestamp()), hit.entry_id(), hit.role_name());
        heading.extend(hit.earlier_session().map(|session| format!("  in session {session}")));
        heading.extend(hit.sender().map(|sender| format!("  from {sender}")));
        output.line(heading);
        output.line(format!("    {}", hit.excerpt()));
    }
    Ok(())
}
