//! `turnkeep tree`: prints the branches, labels and compactions of a transcript.

use std::path::PathBuf;

use turnkeep::transcript::{Item, Outline, OutlineCompaction};
use turnkeep::{EntryId, Error, Reader};

use crate::failure::Result;
use crate::home::Home;
use crate::output::Output;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::transcript;
use crate::wording::{number, opening, or_unknown, time};

const OPENING_WIDTH: usize = 40;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A transcript's path, or a session's key
    #[arg(value_name = "FILE|KEY")]
    file: PathBuf,
}

pub(crate) async fn run(Arguments { file }: Arguments, home: &Home, output: &mut Output) -> Result {
    let (outline, branches, labels) = transcript::read(home, &file, async |reader| {
        let outline = reader.outline().await?;
        let (branches, labels) =
            (branches(reader, &outline).await?, labels(reader, &outline).await?);
        Ok((outline, branches, labels))
    })
    .await?;
    transcript::warn_of_damage(&file, outline.damage());
    facts(&outline).print(output);
    branches.print_section(output);
    labels.print_section(output);
    compactions(&outline).print_section(output);
    Ok(())
}

fn facts(outline: &Outline) -> Table<2> {
    let mut facts = Table::of_facts();
    if let Some(name) = outline.name() {
        facts.fact("Name", name);
    }
    if let Some(header) = outline.header() {
        facts.fact("Session", header.id());
        facts.fact("Format", format!("version {}", header.version()));
        if let Some(parent) = header.parent_session() {
            facts.fact("Parent", parent);
        }
    }
    facts.fact("Entries", number(outline.entry_count()));
    facts
}

async fn branches(reader: &Reader, outline: &Outline) -> Result<Table<6>, Error> {
    let mut table = Table::new([
        Left("BRANCH"),
        Left("TIP"),
        Left("FORKS FROM"),
        Right("ENTRIES"),
        Right("MESSAGES"),
        Left("ENDS WITH"),
    ]);
    for branch in outline.branches() {
        table.row([
            standing(branch.is_active()),
            branch.tip().to_string(),
            or_unknown(branch.forks_from()),
            number(branch.entry_count()),
            number(branch.message_count()),
            gist(reader, branch.tip()).await?,
        ]);
    }
    Ok(table)
}

async fn labels(reader: &Reader, outline: &Outline) -> Result<Table<3>, Error> {
    let mut table = Table::new([Left("LABEL"), Left("ENTRY"), Left("BEGINS")]);
    for (entry, label) in outline.labels() {
        table.row([label.clone(), entry.to_string(), gist(reader, entry).await?]);
    }
    Ok(table)
}

fn compactions(outline: &Outline) -> Table<5> {
    let mut table = Table::new([
        Left("COMPACTION"),
        Left("TIME"),
        Right("TOKENS BEFORE"),
        Left("KEEPS FROM"),
        Left("BRANCH"),
    ]);
    for compaction in outline.compactions() {
        table.row([
            compaction.id().to_string(),
            time(Some(compaction.timestamp())),
            or_unknown(compaction.tokens_before().map(number)),
            first_kept(compaction),
            standing(compaction.is_active()),
        ]);
    }
    table
}

fn first_kept(compaction: &OutlineCompaction) -> String {
    or_unknown(compaction.first_kept_entry_id().filter(|kept| *kept != compaction.id()))
}

fn standing(is_active: bool) -> String {
    if is_active { "active" } else { "other" }.to_owned()
}

async fn gist(reader: &Reader, id: &EntryId) -> Result<String, Error> {
    let said = |item: Item| opening(&transcript::content(item.message()), OPENING_WIDTH);
    let entry = reader.entry(id).await?;
    Ok(or_unknown(
        entry.map(|entry| entry.item().map_or_else(|| format!("[{}]", entry.type_name()), said)),
    ))
}
