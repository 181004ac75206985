//! `turnkeep doctor`: checks the config and the stores, and repairs what it can.

mod config;
mod findings;
mod store;

use turnkeep::Sessions;

use self::findings::{Findings, Verdict};
use crate::failure::Result;
use crate::home::{Home, Scope};
use crate::output::Output;
use crate::progress::Progress;
use crate::safety;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Mend what can be mended, keeping each original beside it
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    scope: Scope,
    /// Print an array of findings, each with status, place and message
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, home: &Home, output: &mut Output) -> Result {
    let Arguments { fix, scope, json } = arguments;
    let mut findings = Findings::default();
    let checked = check(home, scope, fix, &mut findings).await;
    // What was mended is told even if the rest could not be checked.
    match json {
        true => output.json(&findings),
        false => findings.print(output),
    }
    checked.and(findings.outcome())
}

async fn check(home: &Home, scope: Scope, fix: bool, findings: &mut Findings) -> Result {
    let progress = Progress::start("checking the config");
    // The config says where the stores are and when a lock is stale, so nothing is guessed.
    let config = home.config()?;
    let scope = scope.or_all_agents();
    let stores = home.stores(&scope, config).await?;
    if let Some(folder) = home.missing_folder(&scope, &stores) {
        let message = "there is no such folder; say where sessions are with --state";
        findings.add(Verdict::Error, folder.display(), message);
        return Ok(());
    }
    if fix {
        stores.iter().try_for_each(|store| safety::check_owner(&store.path))?;
    }
    match home.config_path() {
        Some(path) => config::check(&path, fix, findings),
        None => findings.add(Verdict::Ok, "config", "there is no file, so the defaults apply"),
    }
    if let Some(store) = stores.first() {
        check_engine(&store.sessions, findings);
    }
    for store in &stores {
        store::check(store, fix, &progress, findings).await;
    }
    Ok(())
}

/// Reports which context engine is active.
///
/// A host may register engines that this command does not have, so an unknown one is no error.
fn check_engine(sessions: &Sessions, findings: &mut Findings) {
    let health = sessions.engines().health();
    let (selected, active) = (health.selected(), health.active());
    let quarantine = health.quarantines().iter().find(|found| found.engine() == selected);
    if selected == active {
        findings.add(Verdict::Ok, "engine", format!("`{active}` is active"));
    } else {
        let reason = quarantine.map_or("it is not built in", |quarantine| quarantine.reason());
        let message = format!("`{selected}` is selected, but here `{active}` is active: {reason}");
        findings.add(Verdict::Note, "engine", message);
    }
}
