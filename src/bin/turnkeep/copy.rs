//! `turnkeep copy`: copies every session from one backend to another.

use std::path::{Path, PathBuf};

use turnkeep::storage::{self, Backend, CopyReport};

use crate::failure::Result;
use crate::openclaw::State;
use crate::output::Output;
use crate::place::Place;
use crate::progress::Progress;
use crate::wording::{bytes, count};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A state folder (of OpenClaw 2026.9 too), a SQLite file or a postgres:// URL, which is only read
    from: PathBuf,
    /// A state folder, a SQLite file (*.sqlite, *.db) or a postgres:// URL. Nothing there is overwritten
    to: PathBuf,
}

pub(crate) async fn run(Arguments { from, to }: Arguments, output: &mut Output) -> Result {
    let (from, to) = (Place::parse(&from, "FROM")?, Place::parse(&to, "TO")?);
    let real = |place: Place<'_>| place.path()?.canonicalize().ok();
    if real(from).is_some() && real(from) == real(to) {
        return Err("FROM and TO are the same place".into());
    }
    let Some(state) = from.path().map(State::find).transpose()?.flatten() else {
        let source = from.open_existing().await?;
        from.check_integrity()?;
        return copy(&*source, from.path(), to, output).await;
    };
    copy(&state, from.path(), to, output).await?;

    let left = state.left_out();
    left.iter().for_each(|what| output.line(format!("Not imported: {what}")));
    match &left[..] {
        [] => Ok(()),
        [only] => Err(format!("all was imported but {only}").into()),
        [first, rest @ ..] => {
            Err(format!("all was imported but {first}, and {} more", rest.len()).into())
        }
    }
}

async fn copy(
    source: &dyn Backend,
    path: Option<&Path>,
    to: Place<'_>,
    output: &mut Output,
) -> Result {
    if let Some(path) = path
        && source.agents().await?.is_empty()
    {
        let advice =
            if path.is_dir() { "; give a state folder, which holds agents/<id>" } else { "" };
        return Err(format!("{}: there are no sessions in it{advice}", path.display()).into());
    }
    let destination = to.open().await?;
    let progress = Progress::start("copying");
    let report = storage::copy(source, &*destination, |so_far| {
        progress.set(format!("copied {}", amount(so_far)));
    })
    .await?;
    drop(progress);

    output.line(format!("Copied {} of {}.", amount(&report), count(report.agents(), "agent")));
    if report.rows_present() > 0 || report.bytes_present() > 0 {
        let (sessions, size) =
            (count(report.rows_present(), "session"), bytes(report.bytes_present()));
        output.line(format!("Already there: {sessions} and {size}."));
    }
    Ok(())
}

fn amount(report: &CopyReport) -> String {
    let (sessions, files) = (count(report.rows(), "session"), count(report.logs(), "file"));
    format!("{sessions} and {files} ({})", bytes(report.bytes()))
}
