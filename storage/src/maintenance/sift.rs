//! Surveys a large database through a [`Sieve`], so that a pass holds only what it may remove.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use turnkeep_session_store::internal::{RECORD_FOLDER, Sieve};
use turnkeep_session_store::{Inventory, MaintenancePlan, MaintenanceSettings, Pass};

use super::Maintenance;
use super::paging::{RowPages, for_each_log};
use super::survey::{Survey, listed};
use crate::records::with_all_predecessors;
use crate::{Error, LogPage, ReadRows, RowPage};

/// The settings and the pass to survey for, or `None` for the retention of cron runs.
pub(super) type Scope<'a> = Option<(&'a MaintenanceSettings, &'a Pass)>;

/// A store of up to this many pages of rows, and of logs, is read whole.
const WHOLE_PAGES: usize = 4;
/// A log's entry is much smaller than a row.
const LOGS_PER_ROW: usize = 4;
/// How far behind this process's clock another's may be when it writes a row.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

impl Maintenance<'_> {
    /// Returns the inventory to plan from: of the whole store, or of what matters in a large one.
    /// `spare` marks what is in use.
    pub(super) async fn survey(
        &self,
        scope: Scope<'_>,
        spare: impl Fn(Inventory) -> Inventory,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
    ) -> Result<(Inventory, Survey), Error> {
        let Self { backend, agent, .. } = *self;
        let whole = |survey: Survey| (spare(survey.inventory()), survey);
        // Files are listed and their store is read whole, however little is asked for.
        if backend.layout(agent).store_path().is_absolute() {
            return Survey::take(backend, agent).await.map(whole);
        }
        let (row_count, max_rows) = (backend.count_rows(agent).await?, self.page * WHOLE_PAGES);
        let has_many_rows = match row_count {
            Some(count) => count > max_rows as u64,
            // A backend that returns more than the page has no index to sift by.
            None => {
                let probe = ReadRows::paged(agent, RowPage::new("", max_rows + 1));
                backend.read_rows(probe).await?.len() == max_rows + 1
            }
        };
        if !has_many_rows {
            let probe = LogPage::new(agent, "", max_rows * LOGS_PER_ROW + 1);
            let logs = backend.list_page(probe).await?;
            if logs.len() != probe.limit() {
                return Survey::with_logs(backend, agent, logs).await.map(whole);
            }
        }
        let empty = spare(Inventory::new(backend.layout(agent).folder(), [], []));
        if let Some(sieve) = Sieve::new(empty, scope, row_count, self.now)
            && let Some(sifted) = self.sift(sieve, scope.is_none(), plan).await?
        {
            return Ok(sifted);
        }
        Survey::take(backend, agent).await.map(whole)
    }

    /// Returns `None` if the store is over its disk budget, which only a whole survey can plan for.
    async fn sift(
        &self,
        mut sieve: Sieve<'_>,
        is_for_rows_alone: bool,
        plan: impl Fn(&Inventory) -> MaintenancePlan,
    ) -> Result<Option<(Inventory, Survey)>, Error> {
        let Self { backend, agent, .. } = *self;
        let rows = || RowPages::new(backend, agent, self.page);
        let logs = |prefix| LogPage::new(agent, prefix, self.page * LOGS_PER_ROW);
        let since = self.now.duration_since(UNIX_EPOCH + CLOCK_SKEW).unwrap_or_default();
        let since = i64::try_from(since.as_millis()).unwrap_or(i64::MAX);

        let mut versions = HashMap::new();
        for (prefix, before) in sieve.row_queries(agent) {
            let mut pages = rows().matching(&prefix, before);
            while let Some(page) = pages.next().await? {
                for stored in page {
                    if !versions.contains_key(stored.key())
                        && sieve.wants_row(stored.key(), stored.row())
                    {
                        let row = with_all_predecessors(backend, agent, stored.row()).await?;
                        sieve.keep_row(stored.key().clone(), row);
                        versions.insert(stored.key().clone(), stored.version());
                    }
                }
            }
        }
        let survey = Survey::of_some_rows(backend.layout(agent).folder(), versions, since);
        if is_for_rows_alone && plan(&sieve.inventory()).is_empty() {
            return Ok(Some((sieve.inventory(), survey)));
        }

        if sieve.may_remove_others_files() {
            for_each_log(backend, logs(""), |log| sieve.note_file(&listed(log))).await?;
        }
        for_each_log(backend, logs(RECORD_FOLDER), |log| sieve.offer_record(listed(log))).await?;
        if sieve.needs_files() {
            for_each_log(backend, logs(""), |log| sieve.offer_file(listed(log))).await?;
        }
        if sieve.is_over_budget() {
            return Ok(None);
        }
        if !plan(&sieve.inventory()).removes_anything() {
            return Ok(Some((sieve.inventory(), survey)));
        }

        // Any row may point at any log. The second look finds those that a turn moved meanwhile.
        for mut pages in [rows(), rows().since(since)] {
            while let Some(page) = pages.next().await? {
                for stored in page.iter().filter(|stored| !survey.has(stored)) {
                    let row = with_all_predecessors(backend, agent, stored.row()).await?;
                    sieve.note_other_row(stored.key().clone(), row);
                }
            }
        }
        Ok(Some((sieve.finish(), survey)))
    }
}

#[cfg(test)]
mod tests;
