//! `turnkeep tail`: prints the last messages of a transcript.

use std::path::PathBuf;

use turnkeep::transcript::{Item, Page};
use turnkeep::{EntryId, Error, Message, Reader};

use crate::failure::Result;
use crate::home::Home;
use crate::output::Output;
use crate::transcript;
use crate::wording::{or_unknown, time};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A transcript's path, or a session's key
    #[arg(value_name = "FILE|KEY")]
    file: PathBuf,
    /// How many messages to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    count: usize,
    /// Print an array of the stored messages, each with its entryId
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(
    Arguments { file, count, json }: Arguments,
    home: &Home,
    output: &mut Output,
) -> Result {
    let page = transcript::read(home, &file, async |reader| last(reader, count).await).await?;
    transcript::warn_of_damage(&file, page.damage());
    if json {
        output.json(&page.items().iter().map(with_entry_id).collect::<Vec<_>>());
        return Ok(());
    }
    if page.items().is_empty() {
        output.line("No messages.");
    }
    for (position, item) in page.items().iter().enumerate() {
        if position > 0 {
            output.blank_line();
        }
        print(item, output);
    }
    Ok(())
}

/// Returns the last `count` messages, however far back they lie.
///
/// A tail looks back only so far. A page before the empty tail goes as far as it must.
async fn last(reader: &Reader, count: usize) -> Result<Page, Error> {
    let page = reader.tail(count).await?;
    if page.items().len() < count
        && page.older().is_some()
        && let Some(end) = reader.tail(0).await?.older()
    {
        return reader.page_before(end, count).await;
    }
    Ok(page)
}

fn with_entry_id(item: &Item) -> Message {
    item.message().with_field("entryId", item.entry_id().map(EntryId::as_str))
}

fn print(item: &Item, output: &mut Output) {
    let (message, id) = (item.message(), or_unknown(item.entry_id()));
    output.line(format!("{}  {id}  {}", time(message.timestamp()), transcript::speaker(message)));
    for line in transcript::content(message).trim_end().lines() {
        output.line(format!("    {}", line.replace('\t', "    ")));
    }
}
