//! `turnkeep erase` and `turnkeep agents delete`: say what will go, ask, and erase it.

use std::io::{self, Write};

use turnkeep::storage::MaintenanceReport;
use turnkeep::{AgentId, SessionKey};

use crate::failure::Result;
use crate::home::{Home, Store, choose_agent};
use crate::output::Output;
use crate::safety;
use crate::wording::{bytes, count};

/// An agent may have more conversations than a person can read through.
const MAX_KEYS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Conversation {
    /// The conversation's key
    key: String,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
pub(crate) struct Agent {
    /// The agent's id
    id: String,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(crate) async fn conversation(
    arguments: Conversation,
    home: &Home,
    output: &mut Output,
) -> Result {
    let (store, key) = (home.store().await?, SessionKey::new(&arguments.key));
    let planned = store.sessions.plan_erase(&key).await?;
    // A blank key would mean the main session.
    if planned.plan().is_empty() || arguments.key.trim().is_empty() {
        let advice = "`turnkeep sessions` lists the keys";
        return Err(format!("nothing is stored under the key {:?}; {advice}", arguments.key).into());
    }
    check_owner(&store, key.agent().as_ref().unwrap_or(&store.agent))?;
    output.line(format!("This erases {}:", describe(&planned)));
    list(planned.plan().rows().iter().map(|row| row.key()), output);
    confirm(arguments.yes, output)?;
    output.line(format!("Erased {}.", describe(&store.sessions.erase(&key).await?)));
    Ok(())
}

pub(crate) async fn agent(arguments: Agent, home: &Home, output: &mut Output) -> Result {
    let store = home.store().await?;
    let agent = choose_agent(&arguments.id, &store.sessions.agents().await?)?;
    check_owner(&store, &agent)?;
    let rows = store.sessions.rows(&agent).await?;
    let sessions = count(rows.len(), "session");
    output.line(format!(
        "This erases the agent {agent}: {sessions}, with all transcripts and archives."
    ));
    list(rows.iter().map(|(key, _)| key), output);
    confirm(arguments.yes, output)?;
    output.line(format!("Erased {}.", describe(&store.sessions.delete_agent(&agent).await?)));
    Ok(())
}

fn check_owner(store: &Store, agent: &AgentId) -> Result {
    safety::check_owner(
        &store.files.as_ref().map_or_else(|| store.path.clone(), |files| files.store_path(agent)),
    )
}

fn describe(report: &MaintenanceReport) -> String {
    let (rows, files) = (report.plan().rows(), report.plan().files());
    let size = bytes(files.iter().map(|file| file.size()).sum());
    format!("{} and {} ({size})", count(rows.len(), "session"), count(files.len(), "file"))
}

fn list<'a>(mut keys: impl ExactSizeIterator<Item = &'a SessionKey>, output: &mut Output) {
    keys.by_ref().take(MAX_KEYS_SHOWN).for_each(|key| output.line(format!("  {key}")));
    if keys.len() > 0 {
        output.line(format!("  and {}", count(keys.len(), "other")));
    }
}

fn confirm(is_confirmed: bool, output: &mut Output) -> Result {
    if is_confirmed {
        return Ok(());
    }
    output.flush();
    write!(io::stderr(), "It cannot be undone. Go on? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err("nothing was erased; answer `y`, or give --yes".into()),
    }
}
