//! The parameters of [`Backend`](crate::Backend)'s methods, one type a method.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use turnkeep_session_store::{AgentId, Row, SessionKey};

use crate::{Durability, Lease, LockSettings, Position, RowChange, RowPage};

/// A request for the lease on a session key.
#[derive(Clone, Copy, Debug)]
pub struct LeaseRequest<'a> {
    agent: &'a AgentId,
    key: &'a SessionKey,
    settings: LockSettings,
    waits: bool,
}

impl<'a> LeaseRequest<'a> {
    /// Creates a request that waits for as long as `settings` allow.
    pub fn new(agent: &'a AgentId, key: &'a SessionKey, settings: LockSettings) -> Self {
        Self { agent, key, settings, waits: true }
    }

    /// Disables waiting, so a leased key, or later a locked log, is busy at once.
    #[must_use]
    pub fn without_waiting(self) -> Self {
        Self { waits: false, ..self }
    }

    /// Returns the agent that the key belongs to.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// Returns the key to lease.
    pub fn key(&self) -> &'a SessionKey {
        self.key
    }

    /// Returns the limits on waiting and holding.
    pub fn settings(&self) -> LockSettings {
        self.settings
    }

    /// Returns how long to wait: zero for not at all, `None` for ever.
    pub fn timeout(&self) -> Option<Duration> {
        if self.waits { self.settings.acquire_timeout() } else { Some(Duration::ZERO) }
    }
}

/// A request to lock a log for the rest of a lease.
#[derive(Clone, Copy, Debug)]
pub struct LockLog<'a> {
    lease: &'a Lease,
    log: &'a str,
}

impl<'a> LockLog<'a> {
    /// Creates a request to lock `log`, which need not exist yet.
    pub fn new(lease: &'a Lease, log: &'a str) -> Self {
        Self { lease, log }
    }

    /// Returns the lease that will hold the lock.
    pub fn lease(&self) -> &'a Lease {
        self.lease
    }

    /// Returns the log's name.
    pub fn log(&self) -> &'a str {
        self.log
    }
}

/// A request to read one row, one page of rows or all of an agent's rows.
#[derive(Clone, Copy, Debug)]
pub struct ReadRows<'a> {
    agent: &'a AgentId,
    key: Option<&'a SessionKey>,
    page: Option<RowPage<'a>>,
}

impl<'a> ReadRows<'a> {
    /// Creates a request for every row of the agent.
    pub fn all(agent: &'a AgentId) -> Self {
        Self { agent, key: None, page: None }
    }

    /// Creates a request for the row of one key, if it has one.
    pub fn one(agent: &'a AgentId, key: &'a SessionKey) -> Self {
        Self { agent, key: Some(key), page: None }
    }

    /// Creates a request for one page of the agent's rows.
    pub fn paged(agent: &'a AgentId, page: RowPage<'a>) -> Self {
        Self { agent, key: None, page: Some(page) }
    }

    /// Returns the page to read, if the request is for one.
    pub fn page(&self) -> Option<RowPage<'a>> {
        self.page
    }

    /// Returns the agent whose rows are read.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// Returns the key to read, or `None` for all keys.
    pub fn key(&self) -> Option<&'a SessionKey> {
        self.key
    }
}

/// A request to change rows in one atomic compare-and-swap.
#[derive(Clone, Copy, Debug)]
pub struct SwapRows<'a> {
    agent: &'a AgentId,
    changes: &'a [RowChange],
    lease: Option<&'a Lease>,
    durability: Durability,
    is_provisional: bool,
}

impl<'a> SwapRows<'a> {
    /// Creates a request that names no lease and survives a power cut.
    pub fn new(agent: &'a AgentId, changes: &'a [RowChange]) -> Self {
        Self { agent, changes, lease: None, durability: Durability::Power, is_provisional: false }
    }

    /// Sets the lease that must still be held for the write to happen.
    #[must_use]
    pub fn with_lease(self, lease: &'a Lease) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// Sets the durability of the write.
    #[must_use]
    pub fn with_durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Allows a power cut to undo the write, until the next write of the same rows.
    ///
    /// Unlike with [`Durability::Process`], the power cut must not damage anything else. The write
    /// is seen by every process, and survives the end of this one. A backend may ignore this.
    #[must_use]
    pub fn provisional(self) -> Self {
        Self { is_provisional: true, ..self }
    }

    /// Returns whether a power cut may undo the write, whatever its durability.
    pub fn is_provisional(&self) -> bool {
        self.is_provisional
    }

    /// Returns the agent whose rows change.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// Returns the changes to make.
    pub fn changes(&self) -> &'a [RowChange] {
        self.changes
    }

    /// Returns the lease that must still be held.
    pub fn lease(&self) -> Option<&'a Lease> {
        self.lease
    }

    /// Returns the durability of the write.
    pub fn durability(&self) -> Durability {
        self.durability
    }
}

/// A request to read part of a log.
#[derive(Clone, Copy, Debug)]
pub struct ReadLog<'a> {
    agent: &'a AgentId,
    log: &'a str,
    span: Span,
    earlier: Option<Position>,
}

/// The bytes to read from a log: a range, or a count from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    start: Option<u64>,
    count: u64,
}

impl Span {
    /// Returns the offset of the first byte, or `None` if the span is the log's last bytes.
    pub fn start(self) -> Option<u64> {
        self.start
    }

    /// Returns the maximum number of bytes to read.
    pub fn count(self) -> u64 {
        self.count
    }

    /// Returns the span's byte range, clamped to a log of `len` bytes.
    pub fn within(self, len: u64) -> Range<u64> {
        let start = self.start.unwrap_or(len.saturating_sub(self.count)).min(len);
        start..start.saturating_add(self.count).min(len)
    }
}

impl<'a> ReadLog<'a> {
    /// Creates a request for as much of `range` as the log has.
    pub fn range(agent: &'a AgentId, log: &'a str, range: Range<u64>) -> Self {
        let span = Span { start: Some(range.start), count: range.end.saturating_sub(range.start) };
        Self { agent, log, span, earlier: None }
    }

    /// Creates a request for the last `count` bytes, or the whole of a shorter log.
    pub fn last(agent: &'a AgentId, log: &'a str, count: u64) -> Self {
        Self { agent, log, span: Span { start: None, count }, earlier: None }
    }

    /// Makes the read a conflict if the log has done anything but grow since it ended at `earlier`.
    #[must_use]
    pub fn extending(self, earlier: Position) -> Self {
        Self { earlier: Some(earlier), ..self }
    }

    /// Returns the agent whose log is read.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// Returns the log's name.
    pub fn log(&self) -> &'a str {
        self.log
    }

    /// Returns the position that the log must extend.
    pub fn earlier(&self) -> Option<Position> {
        self.earlier
    }

    /// Returns the span to read.
    pub fn span(&self) -> Span {
        self.span
    }
}

/// A request to append bytes to a log of the lease's agent.
#[derive(Clone, Copy)]
pub struct Append<'a> {
    lease: &'a Lease,
    log: &'a str,
    expected: Option<Position>,
    bytes: &'a [u8],
    durability: Durability,
}

impl<'a> Append<'a> {
    /// Creates a request to append `bytes` at `expected`, or to create the log if that is `None`.
    /// Its durability is [`Durability::Process`].
    pub fn new(
        lease: &'a Lease,
        log: &'a str,
        expected: Option<Position>,
        bytes: &'a [u8],
    ) -> Self {
        Self { lease, log, expected, bytes, durability: Durability::Process }
    }

    /// Sets the durability of the write.
    #[must_use]
    pub fn with_durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Returns the lease that must still be held.
    pub fn lease(&self) -> &'a Lease {
        self.lease
    }

    /// Returns the log's name.
    pub fn log(&self) -> &'a str {
        self.log
    }

    /// Returns where the log must end, or `None` if it must not exist.
    pub fn expected(&self) -> Option<Position> {
        self.expected
    }

    /// Returns the bytes to append.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Returns the durability of the write.
    pub fn durability(&self) -> Durability {
        self.durability
    }
}

// The bytes are what people said, which must stay out of the host's logs.
impl fmt::Debug for Append<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Append")
            .field("log", &self.log)
            .field("expected", &self.expected)
            .field("len", &self.bytes.len())
            .finish_non_exhaustive()
    }
}

/// A request to rename a log.
#[derive(Clone, Copy, Debug)]
pub struct Rename<'a> {
    agent: &'a AgentId,
    from: &'a str,
    to: &'a str,
    replaced: Option<Position>,
    lease: Option<&'a Lease>,
}

impl<'a> Rename<'a> {
    /// Creates a request to rename `from`, under no lease, to a name that no log has.
    pub fn new(agent: &'a AgentId, from: &'a str, to: &'a str) -> Self {
        Self { agent, from, to, replaced: None, lease: None }
    }

    /// Makes the rename replace the log that has the new name, which must end at `end`.
    #[must_use]
    pub fn replacing(self, end: Position) -> Self {
        Self { replaced: Some(end), ..self }
    }

    /// Sets the lease that must still be held for the write to happen.
    #[must_use]
    pub fn with_lease(self, lease: &'a Lease) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// Returns the agent whose log is renamed.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// Returns the old name.
    pub fn from(&self) -> &'a str {
        self.from
    }

    /// Returns the new name.
    pub fn to(&self) -> &'a str {
        self.to
    }

    /// Returns where the log under the new name must end, or `None` if there must be none.
    pub fn replaced(&self) -> Option<Position> {
        self.replaced
    }

    /// Returns the lease that must still be held. Without one, a locked log is busy.
    pub fn lease(&self) -> Option<&'a Lease> {
        self.lease
    }
}

/// A request to remove a log.
#[derive(Clone, Copy, Debug)]
pub struct Remove<'a> {
    agent: &'a AgentId,
    log: &'a str,
    lease: Option<&'a Lease>,
}

impl<'a> Remove<'a> {
    /// Creates a request to remove `log` under no lease.
    pub fn new(agent: &'a AgentId, log: &'a str) -> Self {
        Self { agent, log, lease: None }
    }

    /// Sets the lease that must still be held for the write to happen.
    #[must_use]
    pub fn with_lease(self, lease: &'a Lease) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// Returns the agent whose log is removed.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// Returns the log's name.
    pub fn log(&self) -> &'a str {
        self.log
    }

    /// Returns the lease that must still be held. Without one, a locked log is busy.
    pub fn lease(&self) -> Option<&'a Lease> {
        self.lease
    }
}

/// A request to list a folder that [`Backend::list`](crate::Backend::list) leaves out.
#[derive(Clone, Copy, Debug)]
pub struct ListFolder<'a> {
    agent: &'a AgentId,
    folder: &'a str,
}

impl<'a> ListFolder<'a> {
    /// Creates a request for `folder` and those below it. The empty name is the store's own folder.
    pub fn new(agent: &'a AgentId, folder: &'a str) -> Self {
        Self { agent, folder }
    }

    /// Returns the agent whose logs are listed.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// Returns the folder's path from the store's, with no final `/`.
    pub fn folder(&self) -> &'a str {
        self.folder
    }
}

/// A request for the name of a row's transcript.
#[derive(Clone, Copy, Debug)]
pub struct Locate<'a> {
    agent: &'a AgentId,
    key: &'a SessionKey,
    row: &'a Row,
}

impl<'a> Locate<'a> {
    /// Creates a request for `row`, which need not be stored yet.
    pub fn new(agent: &'a AgentId, key: &'a SessionKey, row: &'a Row) -> Self {
        Self { agent, key, row }
    }

    /// Returns the agent that the row belongs to.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// Returns the row's key.
    pub fn key(&self) -> &'a SessionKey {
        self.key
    }

    /// Returns the row whose transcript is wanted.
    pub fn row(&self) -> &'a Row {
        self.row
    }
}
