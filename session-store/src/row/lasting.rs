//! A host's own fields that describe the conversation, and so outlive its resets.

use serde::Serialize;

use super::Row;
use crate::error::Error;

/// The list of the names of such fields.
const LASTING: &str = "turnkeepLasting";

impl Row {
    /// Sets a field of the host's own that outlives a reset, such as an owner or a title.
    ///
    /// A field that [`set`](Self::set) adds ends with its session.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidRow`] if `value` has no JSON form.
    #[doc(alias = "title", alias = "owner", alias = "metadata")]
    pub fn set_lasting(&mut self, name: &str, value: impl Serialize) -> Result<(), Error> {
        self.set(name, value)?;
        let mut names = self.lasting_names();
        names.retain(|other| other != name);
        names.push(name.to_owned());
        self.set(LASTING, names)
    }

    /// Copies the lasting fields of the row that this one replaces, unless it has its own of that name.
    pub(crate) fn keep_lasting_fields(&mut self, old: &Self) {
        let names = old.lasting_names();
        let free = names.iter().map(String::as_str).filter(|name| !self.contains(name));
        self.copy_from(old, &Vec::from_iter(free));
        self.set_or_remove(LASTING, (!names.is_empty()).then_some(names));
    }

    fn lasting_names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.get(LASTING).unwrap_or_default();
        names.retain(|name| self.contains(name) && !name.starts_with("turnkeep"));
        names
    }
}
