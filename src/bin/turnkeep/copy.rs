//! `turnkeep copy`: copies every session from one backend to another.

use std::path::{Path, PathBuf};

use turnkeep::Files;
use turnkeep::storage::{self, Backend, CopyReport};

use crate::failure::Result;
use crate::output::Output;
use crate::progress::Progress;
use crate::wording::{bytes, count};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A state folder or a postgres:// URL, which is only read
    from: PathBuf,
    /// A state folder or a postgres:// URL. Nothing there is overwritten
    to: PathBuf,
}

enum Place<'a> {
    Folder(&'a Path),
    Database(&'a str),
}

pub(crate) async fn run(Arguments { from, to }: Arguments, output: &mut Output) -> Result {
    let (from, to) = (Place::parse(&from, "FROM")?, Place::parse(&to, "TO")?);
    let source = from.open().await?;
    if let Place::Folder(folder) = from
        && source.agents().await?.is_empty()
    {
        let fault = if folder.exists() { "there are no sessions in it" } else { "no such folder" };
        let advice = "give a state folder, which holds agents/<id>/sessions";
        return Err(format!("{}: {fault}; {advice}", folder.display()).into());
    }
    let destination = to.open().await?;
    let progress = Progress::start("copying");
    let report = storage::copy(&*source, &*destination, |so_far| {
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

impl<'a> Place<'a> {
    /// Parses an argument as a folder or a database URL.
    ///
    /// A mistyped URL must not become a folder with a password for a name.
    fn parse(given: &'a Path, role: &str) -> Result<Self> {
        let text = given.to_str().unwrap_or_default().trim();
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            return Ok(Self::Database(text));
        }
        let has_scheme = text.split_once(":/").is_some_and(|(scheme, _)| scheme.len() > 1);
        let has_login = text.split_once('@').is_some_and(|(login, _)| has_name_before_colon(login));
        if (has_scheme || has_login || text.contains("password=")) && !given.is_dir() {
            return Err(format!(
                "{role} is neither a folder nor a URL that starts with postgres://"
            )
            .into());
        }
        Ok(Self::Folder(given))
    }

    async fn open(&self) -> Result<Box<dyn Backend>> {
        match self {
            Self::Folder(folder) => Ok(Box::new(Files::open(folder)?)),
            Self::Database(url) => connect(url).await,
        }
    }
}

/// Returns whether a name comes before the first colon. One letter there is a Windows drive.
fn has_name_before_colon(text: &str) -> bool {
    text.split_once(':').is_some_and(|(name, _)| name.len() > 1)
}

#[cfg(feature = "postgres")]
async fn connect(url: &str) -> Result<Box<dyn Backend>> {
    Ok(Box::new(turnkeep::Postgres::connect(url).await?))
}

#[cfg(not(feature = "postgres"))]
async fn connect(_url: &str) -> Result<Box<dyn Backend>> {
    Err("this build cannot reach Postgres; build it with `--features cli,postgres`".into())
}
