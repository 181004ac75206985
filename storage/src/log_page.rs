//! One page of an agent's logs, in the order of their names.

use turnkeep_session_store::AgentId;

/// A request for part of what [`Backend::list`](crate::Backend::list) returns.
///
/// Pages run in ascending order of the names' bytes.
///
/// ```
/// use turnkeep_session_store::AgentId;
/// use turnkeep_storage::LogPage;
///
/// let agent = AgentId::default();
/// let page = LogPage::new(&agent, "lineage/", 100).starting_after("lineage/a.json");
/// assert!(page.admits("lineage/b.json") && !page.admits("s1.jsonl"));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct LogPage<'a> {
    agent: &'a AgentId,
    prefix: &'a str,
    after: Option<&'a str>,
    limit: usize,
}

impl<'a> LogPage<'a> {
    /// Creates the first page: at most `limit` logs whose names begin with `prefix`.
    pub fn new(agent: &'a AgentId, prefix: &'a str, limit: usize) -> Self {
        Self { agent, prefix, after: None, limit }
    }

    /// Starts the page after the log of this name.
    #[must_use]
    pub fn starting_after(self, name: &'a str) -> Self {
        Self { after: Some(name), ..self }
    }

    /// Returns the agent whose logs are listed.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// Returns the text that every name begins with. It is no pattern.
    pub fn prefix(&self) -> &'a str {
        self.prefix
    }

    /// Returns the name of the last log of the page before.
    pub fn after(&self) -> Option<&'a str> {
        self.after
    }

    /// Returns the maximum number of logs.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Returns whether a log of this name is on this page or a later one.
    pub fn admits(&self, name: &str) -> bool {
        name.starts_with(self.prefix) && self.after.is_none_or(|after| name > after)
    }
}
