//! The parameters of [`Backend`](crate::Backend)'s methods, one type a method.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use turnkeep_session_store::{AgentId, Row, SessionKey};

use crate::{Durability, Lease, LockSettings, Position, RowChange};

/// Asks for the lease on a key.
#[derive(Clone, Copy, Debug)]
pub struct LeaseRequest<'a> {
    agent: &'a AgentId,
    key: &'a SessionKey,
    settings: LockSettings,
    waits: bool,
}

impl<'a> LeaseRequest<'a> {
    /// Waits for as long as `settings` allow.
    pub fn new(agent: &'a AgentId, key: &'a SessionKey, settings: LockSettings) -> Self {
        Self { agent, key, settings, waits: true }
    }

    /// Fails as busy at once if the key is leased, or later if a log is locked.
    #[must_use]
    pub fn without_waiting(self) -> Self {
        Self { waits: false, ..self }
    }

    /// The agent that the key belongs to.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// The key to lease.
    pub fn key(&self) -> &'a SessionKey {
        self.key
    }

    /// The limits on waiting and holding.
    pub fn settings(&self) -> LockSettings {
        self.settings
    }

    /// How long to wait: zero for not at all, `None` for ever.
    pub fn timeout(&self) -> Option<Duration> {
        if self.waits { self.settings.acquire_timeout() } else { Some(Duration::ZERO) }
    }
}

/// Asks that a log be locked for the rest of a lease.
#[derive(Clone, Copy, Debug)]
pub struct LockLog<'a> {
    lease: &'a Lease,
    log: &'a str,
}

impl<'a> LockLog<'a> {
    /// Locks `log`, which need not exist yet.
    pub fn new(lease: &'a Lease, log: &'a str) -> Self {
        Self { lease, log }
    }

    /// The lease that will hold the lock.
    pub fn lease(&self) -> &'a Lease {
        self.lease
    }

    /// The log's name.
    pub fn log(&self) -> &'a str {
        self.log
    }
}

/// Asks for rows.
#[derive(Clone, Copy, Debug)]
pub struct ReadRows<'a> {
    agent: &'a AgentId,
    key: Option<&'a SessionKey>,
}

impl<'a> ReadRows<'a> {
    /// Every row of the agent.
    pub fn all(agent: &'a AgentId) -> Self {
        Self { agent, key: None }
    }

    /// The row of one key, if it has one.
    pub fn one(agent: &'a AgentId, key: &'a SessionKey) -> Self {
        Self { agent, key: Some(key) }
    }

    /// The agent whose rows are read.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// The one key, or `None` for all.
    pub fn key(&self) -> Option<&'a SessionKey> {
        self.key
    }
}

/// Asks that rows be changed together.
#[derive(Clone, Copy, Debug)]
pub struct SwapRows<'a> {
    agent: &'a AgentId,
    changes: &'a [RowChange],
    lease: Option<&'a Lease>,
    durability: Durability,
}

impl<'a> SwapRows<'a> {
    /// Changes to rows, under no lease, that survive a power cut.
    pub fn new(agent: &'a AgentId, changes: &'a [RowChange]) -> Self {
        Self { agent, changes, lease: None, durability: Durability::Power }
    }

    /// Does nothing unless `lease` is still held.
    #[must_use]
    pub fn with_lease(self, lease: &'a Lease) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// Sets what the write must survive.
    #[must_use]
    pub fn with_durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// The agent whose rows change.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// The changes.
    pub fn changes(&self) -> &'a [RowChange] {
        self.changes
    }

    /// The lease that must still be held.
    pub fn lease(&self) -> Option<&'a Lease> {
        self.lease
    }

    /// What the changes must survive.
    pub fn durability(&self) -> Durability {
        self.durability
    }
}

/// Asks for part of a log.
#[derive(Clone, Copy, Debug)]
pub struct ReadLog<'a> {
    agent: &'a AgentId,
    log: &'a str,
    span: Span,
    earlier: Option<Position>,
}

/// Which bytes of a log are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    start: Option<u64>,
    count: u64,
}

impl Span {
    /// The offset of the first byte, or `None` if the span is the log's last bytes.
    pub fn start(self) -> Option<u64> {
        self.start
    }

    /// The most bytes to give.
    pub fn count(self) -> u64 {
        self.count
    }

    /// The part of the span that a log of `len` bytes has.
    pub fn within(self, len: u64) -> Range<u64> {
        let start = self.start.unwrap_or(len.saturating_sub(self.count)).min(len);
        start..start.saturating_add(self.count).min(len)
    }
}

impl<'a> ReadLog<'a> {
    /// As much of `range` as the log has.
    pub fn range(agent: &'a AgentId, log: &'a str, range: Range<u64>) -> Self {
        let span = Span { start: Some(range.start), count: range.end.saturating_sub(range.start) };
        Self { agent, log, span, earlier: None }
    }

    /// The last `count` bytes, or the whole of a shorter log.
    pub fn last(agent: &'a AgentId, log: &'a str, count: u64) -> Self {
        Self { agent, log, span: Span { start: None, count }, earlier: None }
    }

    /// Fails as a conflict if the log has done anything but grow since it ended at `earlier`.
    #[must_use]
    pub fn extending(self, earlier: Position) -> Self {
        Self { earlier: Some(earlier), ..self }
    }

    /// The agent whose log is read.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// The log's name.
    pub fn log(&self) -> &'a str {
        self.log
    }

    /// The position that the log must extend.
    pub fn earlier(&self) -> Option<Position> {
        self.earlier
    }

    /// The bytes that are wanted.
    pub fn span(&self) -> Span {
        self.span
    }
}

/// Asks that bytes be added to a log of the lease's agent.
#[derive(Clone, Copy)]
pub struct Append<'a> {
    lease: &'a Lease,
    log: &'a str,
    expected: Option<Position>,
    bytes: &'a [u8],
    durability: Durability,
}

impl<'a> Append<'a> {
    /// Adds `bytes` at `expected`, or creates the log if that is `None`, to survive the process.
    pub fn new(
        lease: &'a Lease,
        log: &'a str,
        expected: Option<Position>,
        bytes: &'a [u8],
    ) -> Self {
        Self { lease, log, expected, bytes, durability: Durability::Process }
    }

    /// Sets what the write must survive.
    #[must_use]
    pub fn with_durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// The lease that must still be held.
    pub fn lease(&self) -> &'a Lease {
        self.lease
    }

    /// The log's name.
    pub fn log(&self) -> &'a str {
        self.log
    }

    /// Where the log must end, or `None` if it must not exist.
    pub fn expected(&self) -> Option<Position> {
        self.expected
    }

    /// The bytes to add.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// What they must survive.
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

/// Asks that a log be renamed.
#[derive(Clone, Copy, Debug)]
pub struct Rename<'a> {
    agent: &'a AgentId,
    from: &'a str,
    to: &'a str,
    replaced: Option<Position>,
    lease: Option<&'a Lease>,
}

impl<'a> Rename<'a> {
    /// Renames `from`, under no lease, to a name that no log has.
    pub fn new(agent: &'a AgentId, from: &'a str, to: &'a str) -> Self {
        Self { agent, from, to, replaced: None, lease: None }
    }

    /// Replaces the log that has the new name, which must end at `end`.
    #[must_use]
    pub fn replacing(self, end: Position) -> Self {
        Self { replaced: Some(end), ..self }
    }

    /// Does nothing unless `lease` is still held.
    #[must_use]
    pub fn with_lease(self, lease: &'a Lease) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// The agent whose log is renamed.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// The old name.
    pub fn from(&self) -> &'a str {
        self.from
    }

    /// The new name.
    pub fn to(&self) -> &'a str {
        self.to
    }

    /// Where the log under the new name must end, or `None` if there must be none.
    pub fn replaced(&self) -> Option<Position> {
        self.replaced
    }

    /// The lease that must still be held. Without one, a locked log is busy.
    pub fn lease(&self) -> Option<&'a Lease> {
        self.lease
    }
}

/// Asks that a log be removed.
#[derive(Clone, Copy, Debug)]
pub struct Remove<'a> {
    agent: &'a AgentId,
    log: &'a str,
    lease: Option<&'a Lease>,
}

impl<'a> Remove<'a> {
    /// Removes `log` under no lease.
    pub fn new(agent: &'a AgentId, log: &'a str) -> Self {
        Self { agent, log, lease: None }
    }

    /// Does nothing unless `lease` is still held.
    #[must_use]
    pub fn with_lease(self, lease: &'a Lease) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// The agent whose log is removed.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// The log's name.
    pub fn log(&self) -> &'a str {
        self.log
    }

    /// The lease that must still be held. Without one, a locked log is busy.
    pub fn lease(&self) -> Option<&'a Lease> {
        self.lease
    }
}

/// Asks for the logs in one folder that a listing leaves out.
#[derive(Clone, Copy, Debug)]
pub struct ListFolder<'a> {
    agent: &'a AgentId,
    folder: &'a str,
}

impl<'a> ListFolder<'a> {
    /// Asks about `folder` and those below it. The empty name is the store's own folder.
    pub fn new(agent: &'a AgentId, folder: &'a str) -> Self {
        Self { agent, folder }
    }

    /// The agent whose logs are listed.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// The folder's path from the store's, with no final `/`.
    pub fn folder(&self) -> &'a str {
        self.folder
    }
}

/// Asks which log is a row's transcript.
#[derive(Clone, Copy, Debug)]
pub struct Locate<'a> {
    agent: &'a AgentId,
    key: &'a SessionKey,
    row: &'a Row,
}

impl<'a> Locate<'a> {
    /// Asks about `row`, which need not be stored yet.
    pub fn new(agent: &'a AgentId, key: &'a SessionKey, row: &'a Row) -> Self {
        Self { agent, key, row }
    }

    /// The agent that the row belongs to.
    pub fn agent(&self) -> &'a AgentId {
        self.agent
    }

    /// The row's key.
    pub fn key(&self) -> &'a SessionKey {
        self.key
    }

    /// The row.
    pub fn row(&self) -> &'a Row {
        self.row
    }
}
