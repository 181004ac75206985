//! The fixture and the assertion macros of the conformance checks.

use std::pin::Pin;

use turnkeep_session_store::{AgentId, LockSettings, Row, SessionKey};

use crate::{
    Append, Backend, Chunk, Error, Lease, LeaseRequest, Position, ReadLog, ReadRows, RowChange,
    RowVersion, SwapRows,
};

/// The reason why a check failed.
pub(super) struct Broken(pub(super) String);

/// The result of a check or of one of its steps.
pub(super) type Outcome<T = ()> = Result<T, Broken>;
/// One conformance check.
pub(super) type Check =
    for<'a> fn(&'a Scene<'a>) -> Pin<Box<dyn Future<Output = Outcome> + Send + 'a>>;

impl From<Error> for Broken {
    fn from(error: Error) -> Self {
        Self(format!("a call that should succeed failed: {error}"))
    }
}

/// Lists checks under the names of their functions.
macro_rules! checks {
    ($($check:ident),* $(,)?) => {
        pub(super) const CHECKS: &[(&str, super::scene::Check)] =
            &[$((stringify!($check), |scene| Box::pin($check(scene)))),*];
    };
}

macro_rules! expect_eq {
    ($found:expr, $expected:expr) => {
        match (&$found, &$expected) {
            (found, expected) if found == expected => {}
            (found, expected) => {
                let (what, found, expected) =
                    (stringify!($found), format!("{found:?}"), format!("{expected:?}"));
                return Err(super::scene::Broken(format!(
                    "`{what}` is {found:.300}, not {expected:.300}"
                )));
            }
        }
    };
}

macro_rules! expect_match {
    ($found:expr, $expected:pat) => {
        match $found {
            $expected => {}
            found => {
                let (what, expected) = (stringify!($found), stringify!($expected));
                return Err(super::scene::Broken(format!("`{what}` is {found:?}, not {expected}")));
            }
        }
    };
}

pub(super) use {checks, expect_eq, expect_match};

/// A check's fixture: two handles on one storage, and an agent that no other check uses. The
/// methods here write through the first handle and read through the second, so that nothing can
/// pass by staying in one handle's cache.
pub(super) struct Scene<'a> {
    pub(super) first: &'a dyn Backend,
    pub(super) second: &'a dyn Backend,
    pub(super) agent: AgentId,
}

impl Scene<'_> {
    /// Returns the same agent, with the handles exchanged.
    pub(super) fn other_process(&self) -> Self {
        Self { first: self.second, second: self.first, agent: self.agent.clone() }
    }

    pub(super) fn other_agent(&self) -> Self {
        Self { agent: AgentId::new(&format!("{}-other", self.agent)), ..*self }
    }

    pub(super) async fn lease(&self, name: &str) -> Result<Lease, Error> {
        self.first.lease(LeaseRequest::new(&self.agent, &key(name), LockSettings::default())).await
    }

    pub(super) async fn try_lease(&self, name: &str) -> Result<Lease, Error> {
        self.first
            .lease(
                LeaseRequest::new(&self.agent, &key(name), LockSettings::default())
                    .without_waiting(),
            )
            .await
    }

    pub(super) async fn swap(
        &self,
        changes: &[RowChange],
    ) -> Result<Vec<Option<RowVersion>>, Error> {
        self.first.swap_rows(SwapRows::new(&self.agent, changes)).await
    }

    /// Writes one row and returns its version.
    pub(super) async fn put(
        &self,
        name: &str,
        expected: Option<RowVersion>,
        label: &str,
    ) -> Outcome<RowVersion> {
        match self.swap(&[RowChange::put(key(name), expected, row(label))]).await?[..] {
            [Some(version)] => Ok(version),
            ref versions => Err(Broken(format!("one put gave the versions {versions:?}"))),
        }
    }

    /// Returns every row, as its key and its JSON.
    pub(super) async fn rows(&self) -> Outcome<Vec<(SessionKey, String)>> {
        let rows = self.second.read_rows(ReadRows::all(&self.agent)).await?;
        Ok(rows.iter().map(|stored| (stored.key().clone(), stored.row().to_json())).collect())
    }

    pub(super) async fn append(
        &self,
        lease: &Lease,
        log: &str,
        expected: Option<Position>,
        bytes: &[u8],
    ) -> Result<Position, Error> {
        self.first.append(Append::new(lease, log, expected, bytes)).await
    }

    /// Makes a log that no lease is using, and returns its end.
    pub(super) async fn create(&self, log: &str, bytes: &[u8]) -> Outcome<Position> {
        let lease = self.lease("creator").await?;
        let end = self.append(&lease, log, None, bytes).await?;
        self.first.sync(&lease).await?;
        self.first.release(lease).await?;
        Ok(end)
    }

    pub(super) async fn read(&self, request: ReadLog<'_>) -> Outcome<Chunk> {
        self.second
            .read(request)
            .await?
            .ok_or_else(|| Broken(format!("log {:?} is missing", request.log())))
    }

    /// Returns the whole of a log as text, or `None`.
    pub(super) async fn text(&self, log: &str) -> Outcome<Option<String>> {
        let chunk = self.second.read(ReadLog::range(&self.agent, log, 0..u64::MAX)).await?;
        Ok(chunk.map(|chunk| String::from_utf8_lossy(chunk.bytes()).into_owned()))
    }
}

pub(super) fn key(name: &str) -> SessionKey {
    SessionKey::new(&format!("agent:main:{name}"))
}

/// Creates a row that is told from others by its label, which must need no escaping.
pub(super) fn row(label: &str) -> Row {
    parse_row(&format!(r#"{{"sessionId":"s1","updatedAt":1,"label":"{label}"}}"#))
}

pub(super) fn parse_row(json: &str) -> Row {
    Row::parse(json).expect("the suite's own rows are valid")
}

/// Returns the expected result of [`Scene::rows`] for these names and labels.
pub(super) fn labelled(rows: &[(&str, &str)]) -> Vec<(SessionKey, String)> {
    rows.iter().map(|(name, label)| (key(name), row(label).to_json())).collect()
}
