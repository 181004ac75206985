//! Checks that a backend keeps the contract of [`Backend`].

mod leases;
mod logs;
mod rows;
mod scene;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use futures_lite::future;
use futures_timer::Delay;
use turnkeep_session_store::AgentId;

use self::scene::{Broken, Scene};
use crate::Backend;

/// After this, a check that has not ended is taken to hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs every check of the [`Backend`] contract, under any executor.
///
/// `first` and `second` are two handles on one empty storage, as two processes would have. The checks
/// write under agents whose ids begin with `conformance-`, and leave what they wrote.
///
/// ```
/// use turnkeep_storage::{Memory, check_conformance};
///
/// let backend = Memory::new();
/// let report = futures_lite::future::block_on(check_conformance(&backend, &backend.clone()));
/// assert!(report.is_ok(), "{report}");
/// ```
pub async fn check_conformance(first: &dyn Backend, second: &dyn Backend) -> ConformanceReport {
    let mut report = ConformanceReport { checks: 0, failures: Vec::new() };
    for (name, check) in rows::CHECKS.iter().chain(logs::CHECKS).chain(leases::CHECKS) {
        report.checks += 1;
        let scene =
            Scene { first, second, agent: AgentId::new(&format!("conformance-{}", report.checks)) };
        let hang = async {
            Delay::new(PATIENCE).await;
            Err(Broken(format!("it did not end within {PATIENCE:?}")))
        };
        if let Err(Broken(reason)) = future::or(check(&scene), hang).await {
            report.failures.push((name, reason));
        }
    }
    report
}

/// The result of [`check_conformance`]. It displays as a count and one line for each failure.
#[derive(Clone, Debug)]
#[must_use = "the checks report failures here, and do not panic"]
pub struct ConformanceReport {
    checks: usize,
    failures: Vec<(&'static str, String)>,
}

impl ConformanceReport {
    /// Returns whether every check passed.
    pub fn is_ok(&self) -> bool {
        self.failures.is_empty()
    }

    /// Returns the name of each check that failed, with the reason.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &str)> {
        self.failures.iter().map(|(name, reason)| (*name, reason.as_str()))
    }
}

impl fmt::Display for ConformanceReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} of {} checks passed",
            self.checks - self.failures.len(),
            self.checks
        )?;
        self.failures().try_for_each(|(name, reason)| write!(formatter, "\n{name}: {reason}"))
    }
}
