//! `turnkeep sessions cleanup`: runs a maintenance pass, or prints its plan.

use serde::Serialize;
use turnkeep::session_store::{FileReason, MaintenanceMode, MaintenancePlan, Pass, RowReason};
use turnkeep::storage::MaintenanceReport;
use turnkeep::{AgentId, Error, Reader, SessionKey};

use crate::failure::{Result, warn};
use crate::home::{self, Home, Scope, Store};
use crate::limits::Limits;
use crate::output::Output;
use crate::progress::Progress;
use crate::table::Column::{Left, Right};
use crate::table::Table;
use crate::wording::{bytes, count, number};
use crate::{safety, sessions};

#[derive(clap::Args)]
#[group(id = "cleanup")]
pub(crate) struct Arguments {
    /// List what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove things even if the configured mode is `warn`, or there is no config
    #[arg(long)]
    enforce: bool,
    /// Spare this session. May be given several times
    #[arg(long, value_name = "KEY")]
    active_key: Vec<String>,
    /// Also remove sessions that have no transcript, or no message in it
    #[arg(long)]
    fix_missing: bool,
    /// Also archive single peers' sessions, if dmScope is `main`
    #[arg(long)]
    fix_dm_scope: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AllAgents<'a> {
    all_agents: bool,
    mode: &'static str,
    dry_run: bool,
    stores: Vec<Summary<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    agent_id: &'a AgentId,
    store_path: String,
    mode: &'static str,
    dry_run: bool,
    before_count: usize,
    after_count: usize,
    missing: usize,
    dm_scope_retired: usize,
    pruned: usize,
    capped: usize,
    unreferenced_artifacts: usize,
    disk_budget: Option<DiskBudget>,
    would_mutate: bool,
    limits: Limits,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DiskBudget {
    total_bytes_before: u64,
    total_bytes_after: u64,
    max_bytes: u64,
    high_water_bytes: u64,
    removed_entries: usize,
    removed_files: usize,
}

pub(crate) async fn run(
    shared: sessions::Arguments,
    mut arguments: Arguments,
    home: &Home,
    output: &mut Output,
) -> Result {
    if shared.active.is_some() || shared.limit.is_some() {
        return Err("--active and --limit narrow a listing, not a cleanup; leave them out".into());
    }
    let config_path = home.config_path_for(&shared.scope)?;
    let config = home::load(config_path.as_deref())?;
    let limits = Limits::new(config_path.as_deref(), config.maintenance());
    // The host may set its limits in code, where this command cannot see them.
    let lacks_config = config_path.is_none() && !arguments.enforce && !arguments.dry_run;
    arguments.dry_run |= lacks_config;
    let mode =
        if arguments.enforce { MaintenanceMode::Enforce } else { config.maintenance().mode() };
    let (mode, dry_run) = (mode.as_str(), arguments.dry_run);
    let stores = home.stores(&shared.scope, config).await?;
    // A damaged store stops the cleanup before it has changed any other.
    for store in &stores {
        store.rows().await?;
        if !dry_run {
            safety::check_owner(&store.path)?;
        }
    }
    if !shared.json {
        limits.print(output);
    }
    let (mut summaries, mut is_incomplete) = (Vec::new(), false);
    for store in &stores {
        let report = clean_up(store, &shared.scope, &arguments).await?;
        for name in report.spared_files() {
            warn(format_args!("{name} came into use, and was spared"));
        }
        for setback in report.setbacks() {
            warn(setback);
            is_incomplete = true;
        }
        if !shared.json {
            output.blank_line();
            print(store, &report, dry_run, output);
        }
        summaries.push(summary(store, report.plan(), mode, dry_run, limits.clone()));
    }
    if lacks_config {
        warn("no config was found, so this was a dry run; give --config or --enforce");
    }
    match &summaries[..] {
        _ if !shared.json => {}
        [only] if !shared.scope.all_agents => output.json(only),
        _ => output.json(&AllAgents { all_agents: true, mode, dry_run, stores: summaries }),
    }
    if is_incomplete {
        return Err("some files could not be archived or deleted, and the rest is cleaned up; \
            the next cleanup tries them again"
            .into());
    }
    Ok(())
}

async fn clean_up(
    store: &Store,
    scope: &Scope,
    arguments: &Arguments,
) -> Result<MaintenanceReport> {
    let Store { agent, sessions, .. } = store;
    let progress = Progress::start(format!("cleaning up {agent}"));
    let mut pass = Pass::cleanup();
    if arguments.enforce {
        pass = pass.enforcing();
    }
    if arguments.fix_missing {
        pass = pass.fixing_missing(without_messages(store, &progress).await?);
        progress.set(format!("cleaning up {agent}"));
    }
    if arguments.fix_dm_scope {
        pass = pass.fixing_dm_scope(sessions.config().session());
    }
    for key in &arguments.active_key {
        sessions.set_spared(&SessionKey::new(key), true);
    }
    if scope.store.is_some() {
        let dry_run = sessions.plan_clean_up(agent, &pass).await?;
        safety::check_other_stores(store, dry_run.plan()).await?;
    }
    Ok(match arguments.dry_run {
        true => sessions.plan_clean_up(agent, &pass).await?,
        false => sessions.clean_up(agent, &pass).await?,
    })
}

/// Returns the keys of the sessions whose transcript has no message.
///
/// A transcript that cannot be read may hold messages, so its session is not among these.
async fn without_messages(store: &Store, progress: &Progress) -> Result<Vec<SessionKey>> {
    let (rows, mut keys) = (store.rows().await?, Vec::new());
    for (done, (key, row)) in rows.iter().enumerate() {
        progress.set(format!("reading transcript {} of {}", number(done + 1), number(rows.len())));
        if let Ok(Some(reader)) = store.transcript(key, row).await
            && has_no_message(&reader).await.unwrap_or(false)
        {
            keys.push(key.clone());
        }
    }
    Ok(keys)
}

async fn has_no_message(reader: &Reader) -> Result<bool, Error> {
    if !reader.tail(1).await?.items().is_empty() {
        return Ok(false);
    }
    let outline = reader.outline().await?;
    Ok(outline.damage().is_empty()
        && outline.branches().iter().all(|branch| branch.message_count() == 0))
}

fn summary<'a>(
    store: &'a Store,
    plan: &MaintenancePlan,
    mode: &'static str,
    dry_run: bool,
    limits: Limits,
) -> Summary<'a> {
    let files = |reason| plan.files().iter().filter(|file| file.reason() == reason).count();
    Summary {
        agent_id: &store.agent,
        store_path: store.path.display().to_string(),
        mode,
        dry_run,
        before_count: plan.rows_before(),
        after_count: plan.rows_after(),
        missing: plan.rows_removed(RowReason::Missing),
        dm_scope_retired: plan.rows_removed(RowReason::DmScope),
        pruned: plan.rows_removed(RowReason::Probe) + plan.rows_removed(RowReason::Age),
        capped: plan.rows_removed(RowReason::Cap),
        unreferenced_artifacts: files(FileReason::Orphan) + files(FileReason::StaleTemp),
        disk_budget: plan.disk().map(|disk| DiskBudget {
            total_bytes_before: disk.before(),
            total_bytes_after: disk.after(),
            max_bytes: disk.max(),
            high_water_bytes: disk.high_water(),
            removed_entries: plan.rows_removed(RowReason::DiskBudget),
            removed_files: files(FileReason::DiskBudget),
        }),
        would_mutate: !plan.is_empty(),
        limits,
    }
}

fn print(store: &Store, report: &MaintenanceReport, dry_run: bool, output: &mut Output) {
    let plan = report.plan();
    output.line(format!("Store: {}", store.path.display()));
    let mut rows = Table::new([Left("REASON"), Left("SESSION")]);
    for row in plan.rows() {
        rows.row([row.reason().as_str().into(), row.key().to_string()]);
    }
    rows.print_section(output);
    let mut files = Table::new([Left("REASON"), Left("ACTION"), Right("SIZE"), Left("FILE")]);
    for file in plan.files() {
        let action = if file.archive_as().is_some() { "archive" } else { "delete" };
        files.row([
            file.reason().as_str().into(),
            action.into(),
            bytes(file.size()),
            file.name().into(),
        ]);
    }
    files.print_section(output);

    output.blank_line();
    if let Some(disk) = plan.disk() {
        let (before, after, max) = (bytes(disk.before()), bytes(disk.after()), bytes(disk.max()));
        output.line(format!("Disk: {before} before, {after} after, {max} allowed."));
    }
    output.line(verdict(report, dry_run));
}

fn verdict(report: &MaintenanceReport, dry_run: bool) -> String {
    let plan = report.plan();
    let files_left = report.spared_files().len() + report.setbacks().len();
    let sessions = count(plan.rows_before(), "session");
    let removed = format!(
        "{} of {sessions} and {}",
        number(plan.rows().len()),
        count(plan.files().len() - files_left, "file")
    );
    if plan.is_empty() {
        format!("Nothing to remove among {sessions}.")
    } else if !plan.is_enforced() {
        format!("The mode is `warn`, so nothing was changed. --enforce would remove {removed}.")
    } else if dry_run {
        format!("Dry run: nothing was changed. A real run would remove {removed}.")
    } else {
        format!("Removed {removed}.")
    }
}
