//! The findings of `turnkeep doctor`, and the exit status that they lead to.

use std::fmt::Display;

use serde::Serialize;

use crate::failure::Result;
use crate::output::Output;
use crate::table::Table;
use crate::wording::{count, number};

#[derive(Default, Serialize)]
pub(super) struct Findings(Vec<Finding>);

#[derive(Serialize)]
struct Finding {
    status: Verdict,
    place: String,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Ok,
    /// Information that affects neither `--fix` nor the exit status.
    Note,
    Fixable,
    Fixed,
    /// A fault that must be repaired by hand.
    Error,
}

impl Verdict {
    /// Returns the verdict on a repairable fault: `Fixed` under `--fix`, and otherwise `Fixable`.
    pub(super) fn of_fault(fix: bool) -> Self {
        if fix { Self::Fixed } else { Self::Fixable }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Note => "note",
            Self::Fixable => "fixable",
            Self::Fixed => "fixed",
            Self::Error => "error",
        }
    }
}

impl Findings {
    pub(super) fn add(&mut self, status: Verdict, place: impl Display, message: impl Display) {
        let (place, message) = (place.to_string(), message.to_string());
        // The library's errors start with the file, and so does each finding.
        let message = message.strip_prefix(&format!("{place}: ")).unwrap_or(&message).to_owned();
        self.0.push(Finding { status, place, message });
    }

    pub(super) fn print(&self, output: &mut Output) {
        let mut table = Table::of_facts();
        for Finding { status, place, message } in &self.0 {
            table.fact(status.label(), format!("{place}: {message}"));
        }
        table.print(output);
    }

    pub(super) fn outcome(&self) -> Result {
        let total = |status| self.0.iter().filter(|finding| finding.status == status).count();
        let (fixable, errors) = (total(Verdict::Fixable), total(Verdict::Error));
        let found = count(fixable + errors, "problem");
        match (fixable, errors) {
            (0, 0) => Ok(()),
            (0, _) => Err(format!("found {found} that must be mended by hand").into()),
            _ => {
                Err(format!("found {found}; `turnkeep doctor --fix` mends {}", number(fixable))
                    .into())
            }
        }
    }
}
