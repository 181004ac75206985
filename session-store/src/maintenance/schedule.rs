//! Decides which turns run maintenance.

use std::time::SystemTime;

use super::plan::MaintenancePlan;
use super::settings::{CronSettings, MaintenanceSettings, cap_trigger};
use crate::epoch::{self, MINUTE};
use crate::key::SessionKey;
use crate::row::Row;

/// The pause after a pass over a large store, in milliseconds for each row and file that it read.
/// Reading one takes microseconds, so passes take a fixed, small share of the time.
const PAUSE_PER_ITEM: i64 = 3;

/// A rate limit on one store's maintenance, so that a turn's cost does not grow with the store.
///
/// The write pass is due on the first turn, when new rows fill the store, and otherwise once a
/// minute. Cron retention is due at most every five minutes. A pass that had to read much of a large
/// store puts the next one off for longer.
#[derive(Clone, Debug, Default)]
pub struct MaintenanceSchedule {
    last_write_pass: Option<i64>,
    last_cron_retention: Option<i64>,
    rows_counted: usize,
    rows_added: usize,
    write_pause: i64,
    cron_pause: i64,
}

impl MaintenanceSchedule {
    /// Records that a turn has created a row.
    pub fn row_added(&mut self, settings: &MaintenanceSettings, key: &SessionKey, row: &Row) {
        self.rows_added = self.rows_added.saturating_add(settings.caps(key, row).into());
    }

    /// Records how many rows a write pass has left under the cap.
    pub fn passed(&mut self, plan: &MaintenancePlan) {
        self.rows_counted = plan.capped_rows;
        self.write_pause = pause_after(plan);
    }

    /// Records how much the retention of cron runs had to read.
    pub fn expired_cron_runs(&mut self, plan: &MaintenancePlan) {
        self.cron_pause = pause_after(plan);
    }

    /// Makes `due` due again, because another pass was running when its turn came.
    pub fn postpone(&mut self, due: MaintenanceDue) {
        self.last_write_pass.take_if(|_| due.write_pass);
        self.last_cron_retention.take_if(|_| due.cron_retention);
    }

    /// Returns the maintenance that this turn should run, and records it as run.
    pub fn due(
        &mut self,
        maintenance: &MaintenanceSettings,
        cron: &CronSettings,
        now: SystemTime,
    ) -> MaintenanceDue {
        let now = epoch::millis(now);
        // The distance counts either way, so that a clock stepping back does not stop maintenance.
        let has_passed =
            |last: Option<i64>, span| last.is_none_or(|last| (now - last).abs() >= span);
        let due = MaintenanceDue {
            write_pass: has_passed(self.last_write_pass, self.write_pause)
                && (has_passed(self.last_write_pass, MINUTE) || self.has_filled(maintenance)),
            cron_retention: cron.session_retention().is_some()
                && has_passed(self.last_cron_retention, self.cron_pause.max(5 * MINUTE)),
        };
        if due.write_pass {
            self.last_write_pass = Some(now);
            self.rows_counted =
                self.rows_counted.saturating_add(std::mem::take(&mut self.rows_added));
        }
        if due.cron_retention {
            self.last_cron_retention = Some(now);
        }
        due
    }

    /// Returns whether new rows have filled the store. A store that a pass could not bring under
    /// its cap must grow by another batch first.
    fn has_filled(&self, maintenance: &MaintenanceSettings) -> bool {
        let usual = cap_trigger(maintenance.max_entries());
        let trigger =
            if self.rows_counted < usual { usual } else { cap_trigger(self.rows_counted) };
        self.rows_counted.saturating_add(self.rows_added) >= trigger
    }
}

fn pause_after(plan: &MaintenancePlan) -> i64 {
    i64::try_from(plan.sifted).unwrap_or(i64::MAX).saturating_mul(PAUSE_PER_ITEM)
}

/// The maintenance that one turn should run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaintenanceDue {
    /// Whether to plan and apply [`Pass::write`](crate::Pass::write).
    pub write_pass: bool,
    /// Whether to apply [`Inventory::plan_cron_retention`](crate::Inventory::plan_cron_retention).
    pub cron_retention: bool,
}
