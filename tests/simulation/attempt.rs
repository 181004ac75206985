//! One call on the library, which may be dropped at any await.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use turnkeep::{Error, SummaryRequest, compaction, storage};

use crate::event::Event;
use crate::hazards::Incidents;
use crate::promises;
use crate::setup::Retention;
use crate::world::World;

pub(crate) enum Outcome<T> {
    Done(T),
    Failed(Error),
    Dropped,
}

impl<T> Outcome<T> {
    pub(crate) fn done(self) -> Option<T> {
        match self {
            Self::Done(value) => Some(value),
            _ => None,
        }
    }
}

impl World {
    /// Runs a call for conversation `who`. It may fail only for a cause that it was given.
    pub(crate) async fn attempt<T>(
        &self,
        who: usize,
        what: &str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Outcome<T> {
        let (hazards, mut incidents) = (&self.hazards, Incidents::default());
        let longest = hazards.pick(&[3, 3, 12, 50]);
        let mut patience =
            hazards.chance(hazards.weather().drops).then(|| hazards.within(0..longest));
        let outcome = {
            let mut call = pin!(call);
            let poll = poll_fn(|context| {
                let polled = call.as_mut().poll(context);
                let seen = incidents.summary_requests.len();
                hazards.move_incidents_to(&mut incidents);
                // At once, since a rival may reset the session before the call has returned.
                for asked in
                    incidents.summary_requests[seen..].iter().filter(|_| !self.is_work_racing.get())
                {
                    self.check_summary_request(who, asked);
                }
                match (polled, &mut patience) {
                    (Poll::Ready(done), _) => {
                        Poll::Ready(done.map_or_else(Outcome::Failed, Outcome::Done))
                    }
                    (Poll::Pending, Some(0)) => Poll::Ready(Outcome::Dropped),
                    (Poll::Pending, left) => {
                        *left = left.map(|left| left - 1);
                        Poll::Pending
                    }
                }
            });
            poll.await
        };
        self.review(who, what, &outcome, &incidents);
        outcome
    }

    fn review<T>(&self, who: usize, what: &str, outcome: &Outcome<T>, incidents: &Incidents) {
        let Incidents { faults, summary_requests } = incidents;
        let mut line = format!("  c{who} {what}");
        if !summary_requests.is_empty() {
            line += &format!(", {} summary requests", summary_requests.len());
        }
        if !faults.is_empty() {
            line += &format!(", met {faults:?}");
        }
        match outcome {
            Outcome::Done(_) => self.log(line),
            Outcome::Dropped => {
                self.hazards.note(Event::FutureDropped);
                self.log(line + ": dropped");
            }
            Outcome::Failed(error) => {
                self.log(format!("{line}: {}", name_of(error)));
                assert!(
                    self.is_explained(error, incidents),
                    "{what} failed for no reason: {error}"
                );
            }
        }
        self.conversation(who).was_called = true;
        if !matches!(outcome, Outcome::Done(_)) {
            self.conversation(who).note_mishap();
        }
    }

    fn check_summary_request(&self, who: usize, asked: &SummaryRequest) {
        promises::the_summariser_is_sent_no_more_than_fits(&self.setup, &self.request(who), asked);
        let session = self.session(who);
        promises::conversations_stay_apart(&session, "a summary request", asked.user());
        promises::what_was_excluded_is_not_sent(&session, "a summary request", asked.user());
    }

    fn is_explained(&self, error: &Error, incidents: &Incidents) -> bool {
        use {Event::*, compaction::Error as Compaction};
        let met =
            |events: &[Event]| incidents.faults.iter().any(|(event, _)| events.contains(event));
        match error {
            // A turn that joins the run may be the one to meet the fault.
            Error::Compaction(Compaction::Summarizer(_) | Compaction::BadSummary(_))
                if self.is_work_racing.get() =>
            {
                true
            }
            Error::Storage(storage::Error::Unavailable { .. }) => {
                met(&[StorageFailed, WriteLandedButFailed])
            }
            Error::Storage(storage::Error::NotErased { .. }) | Error::Engine(_) => {
                met(&[EngineFailed, EnginePanicked])
            }
            Error::Compaction(Compaction::Summarizer(_)) => met(&[SummarizerFailed]),
            Error::Compaction(Compaction::BadSummary(flaw)) => {
                met(&[SummarizerMisbehaved]) || matches!(flaw, compaction::Flaw::Audit { .. })
            }
            Error::Compaction(
                Compaction::ContextOverflow(_)
                | Compaction::CompactionFailure(_)
                | Compaction::PinTooLarge { .. },
            )
            | Error::TooManyBytes { .. }
            | Error::Provider { .. } => true,
            Error::NoCheckpoint { .. } => self.setup.retention == Retention::DiskBudget,
            _ => false,
        }
    }
}

/// Without the keys and file names that differ from one run of a seed to the next.
fn name_of(error: &Error) -> String {
    match error {
        Error::NoCheckpoint { .. } => "no such checkpoint".to_owned(),
        Error::Storage(storage::Error::NotErased { .. }) => "not erased".to_owned(),
        error => error.to_string(),
    }
}
