//! Removing every trace of a conversation, or of an agent.

use std::collections::HashSet;
use std::time::UNIX_EPOCH;

use super::draft::Draft;
use super::inventory::{Hold, Holder, Inventory};
use super::plan::{FileReason, MaintenancePlan, RowReason};
use crate::file_name::{FileClass, base, session_of};
use crate::key::SessionKey;

impl Inventory {
    /// Plans to delete a conversation: its row, and the transcripts, predecessors, archives and
    /// sidecars of every session that it has had. A cron job takes its runs with it.
    ///
    /// A file that another row refers to stays. Nothing else is spared, so lease the key first.
    pub fn plan_erase(&self, key: &SessionKey) -> MaintenancePlan {
        let mut draft = Draft::new(self, UNIX_EPOCH);
        let runs = format!("{key}:run:");
        let is_its_run =
            |row: &Holder| row.key.as_str().starts_with(&runs) && row.key.is_cron_run(&row.row);
        let rows = draft.rows_where(|row| row.key == *key || is_its_run(row));
        let sessions: HashSet<_> = rows.iter().flat_map(|(_, row)| row.row.family()).collect();
        let bases: HashSet<_> = rows.iter().flat_map(|(_, row)| self.bases_named_by(row)).collect();
        draft.remove_rows(rows, RowReason::Erased);

        let files = draft.files_where(|file, class| {
            let base = base(&file.name);
            let ids = [base, session_of(base)];
            let is_its_session = ids.iter().any(|id| sessions.contains(*id))
                && !ids.iter().any(|id| draft.is_held(&Hold::Session((*id).into())));
            !matches!(class, FileClass::Other | FileClass::Temp)
                && (is_its_session || bases.contains(base))
                && !draft.is_referred_to(&file.name)
        });
        erase(draft, files)
    }

    /// Plans to delete every row, and every file of a class that we know.
    ///
    /// Only what [`Self::with_neighbor`] names is spared, so lease the keys first.
    pub fn plan_delete_agent(&self) -> MaintenancePlan {
        let mut draft = Draft::new(self, UNIX_EPOCH);
        draft.remove_rows(draft.rows_where(|_| true), RowReason::Erased);
        let files = draft.files_where(|file, class| {
            class != FileClass::Other && !draft.is_referred_to(&file.name)
        });
        erase(draft, files)
    }

    fn bases_named_by(&self, row: &Holder) -> Vec<String> {
        let earlier =
            row.row.earlier_files().into_iter().filter_map(|file| self.folder.name_of(&file));
        row.files().cloned().chain(earlier).map(|name| base(&name).to_owned()).collect()
    }
}

fn erase(mut draft: Draft<'_>, files: Vec<usize>) -> MaintenancePlan {
    for file in files {
        draft.delete(file, FileReason::Erased);
    }
    draft.finish(true)
}
