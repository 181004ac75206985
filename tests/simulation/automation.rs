//! Hooks, cron jobs and the passing of months, which under the default settings must cost no person
//! anything.

use turnkeep::session_store::{Pass, RowReason};
use turnkeep::storage::MaintenanceReport;
use turnkeep::{AgentId, Clock, Error, Message, SessionKey, Sessions};

use crate::event::Event;
use crate::setup::DAY;
use crate::world::World;

/// More than the default cap of 500, and the slack that a turn's pass allows it.
pub(crate) const FLOOD: usize = 540;

impl World {
    pub(crate) async fn run_automation_for_weeks(&self) {
        let days = self.hazards.pick(&[2, 9, 31, 45]);
        self.log(format!("  {days} days pass"));
        self.clock.advance(DAY * days);
        for _ in 0..self.hazards.within(2..8) {
            let host = self.any_host();
            self.attempt(0, "run a hook or a job", self.run_automated(&host.sessions)).await;
        }
    }

    /// Fills the store past its cap with rows that are newer than any person's, and lets them age.
    pub(crate) async fn let_months_pass(&self) {
        let (sessions, agent) = (self.any_host().sessions, AgentId::default());
        let count = if self.hazards.chance(35) { FLOOD } else { 10 };
        self.log(format!("  {count} hooks and jobs run, and months pass"));
        for _ in 0..count {
            self.run_automated(&sessions).await.unwrap();
        }
        // The rows go in the first month, and their archives in the second.
        for _ in 0..2 {
            self.clock.advance(DAY * 31);
            self.note_removals(&sessions.clean_up(&agent, &Pass::cleanup()).await.unwrap());
        }
        let rows = sessions.rows(&agent).await.unwrap();
        let is_automated = |key: &SessionKey| {
            ["hook:", "cron:", "subagent:"].iter().any(|kind| key.rest().starts_with(kind))
        };
        let left = rows.iter().find(|(key, _)| is_automated(key));
        assert!(left.is_none(), "an automated session outlived its retention\n{left:?}");

        for conversation in self.conversations.borrow_mut().iter_mut() {
            conversation.was_called = true;
            let is_old = (conversation.session.as_ref()).is_some_and(|session| {
                !session.key.is_subagent() && self.clock.now() > session.used + 60 * DAY
            });
            self.hazards.note_if(is_old, Event::ChatKeptForMonths);
        }
    }

    async fn run_automated(&self, sessions: &Sessions) -> Result<(), Error> {
        let (agent, number) = (AgentId::default(), self.issue());
        let mut turn = if self.hazards.chance(80) {
            self.hazards.note(Event::HookRun);
            sessions.begin_key(&SessionKey::for_agent(&agent, &format!("hook:{number}"))).await?
        } else {
            self.hazards.note(Event::CronRun);
            sessions.begin_cron_run(&agent, &format!("job{}", number % 20)).await?
        };
        turn.append(Message::user("The build has finished.")).await?;
        turn.finish().await?.maintenance().iter().for_each(|report| self.note_removals(report));
        Ok(())
    }

    fn note_removals(&self, report: &MaintenanceReport) {
        for row in report.plan().rows() {
            self.hazards.note_if(row.reason() == RowReason::Cap, Event::AutomatedRowsCapped);
            self.hazards.note_if(row.reason() == RowReason::Age, Event::AutomatedRowsExpired);
        }
    }
}
