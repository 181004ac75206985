//! The outcome of a case, and the check that it may be believed.

use std::time::Duration;

use crate::Result;

pub(crate) const HEADING: &str =
    "case                OpenClaw    turnkeep       floor     ratio     aim";

/// Median times for one piece of work.
pub(crate) struct Comparison {
    pub(crate) openclaw: Duration,
    pub(crate) turnkeep: Duration,
    /// The system calls alone, where the work has any.
    pub(crate) floor: Option<Duration>,
    /// The part of turnkeep that was timed.
    pub(crate) through: &'static str,
    /// Other ways in which a host may come to do this work.
    pub(crate) beside: Vec<(&'static str, Duration)>,
}

impl Comparison {
    pub(crate) fn ratio(&self) -> f64 {
        self.openclaw.div_duration_f64(self.turnkeep)
    }

    pub(crate) fn print(&self, name: &str, aim: f64) {
        let Self { openclaw, turnkeep, through, .. } = self;
        let floor = self.floor.map_or("-".to_owned(), |floor| format!("{floor:.2?}"));
        let (ratio, verdict) = (self.ratio(), verdict(self.ratio() >= aim));
        println!(
            "{name:<16}{openclaw:>12.2?}{turnkeep:>12.2?}{floor:>12}{ratio:>10.1}{aim:>8}  \
             {verdict}, through {through}"
        );
        for (way, time) in &self.beside {
            println!("{time:>40.2?}{:>22.1}{:10}{way}", openclaw.div_duration_f64(*time), "");
        }
    }
}

pub(crate) fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// A ratio means nothing unless both sides came to the same result.
pub(crate) fn agree<T: PartialEq>(what: &str, ours: T, theirs: T) -> Result<()> {
    if ours == theirs { Ok(()) } else { Err(format!("the two sides differ in {what}").into()) }
}
