use futures_lite::future::block_on;
use turnkeep_session_store::{AgentId, SessionKey};
use uuid::Uuid;

use super::check_conformance;
use crate::{
    Append, Backend, Chunk, Error, Files, Lease, LeaseRequest, LogInfo, Memory, Pending, Position,
    ReadLog, ReadRows, Remove, Rename, RowVersion, StoredRow, SwapRows,
};

#[test]
fn memory_conforms() {
    let backend = Memory::new();
    let report = block_on(check_conformance(&backend, &backend.clone()));
    assert!(report.is_ok(), "{report}");
}

#[test]
fn files_conforms() {
    let root = tempfile::tempdir().unwrap();
    let open = || Files::open(root.path()).unwrap();
    let report = block_on(check_conformance(&open(), &open()));
    assert!(report.is_ok(), "{report}");
}

#[test]
fn each_flaw_fails_the_check_that_is_meant_for_it() {
    for (flaw, check) in [
        (Flaw::LeasesExcludeNobody, "a_key_has_one_holder"),
        (Flaw::RowsAreSortedByKey, "rows_keep_the_order_of_their_creation"),
        (Flaw::SwapsAreNotAtomic, "a_swap_is_all_or_nothing"),
        (Flaw::SwapsAreNotFenced, "a_lease_that_was_not_granted_cannot_write"),
        (Flaw::AppendsIgnoreThePosition, "an_append_at_the_wrong_position_is_a_conflict"),
        (Flaw::AppendsIgnoreThePosition, "a_repeated_append_writes_once"),
        (Flaw::LogsAreText, "any_range_gives_the_bytes_that_were_appended"),
        (Flaw::RenamesOverwrite, "a_rename_replaces_only_what_it_names"),
    ] {
        let backend = Flawed { inner: Memory::new(), flaw };
        let report = block_on(check_conformance(&backend, &backend));
        assert!(report.failures().any(|(name, _)| name == check), "{flaw:?}: {report}");
    }
}

#[test]
fn handles_that_share_nothing_fail() {
    assert!(!block_on(check_conformance(&Memory::new(), &Memory::new())).is_ok());
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    LeasesExcludeNobody,
    RowsAreSortedByKey,
    SwapsAreNotAtomic,
    SwapsAreNotFenced,
    AppendsIgnoreThePosition,
    LogsAreText,
    RenamesOverwrite,
}

/// A sound backend with one plausible mistake.
#[derive(Debug)]
struct Flawed {
    inner: Memory,
    flaw: Flaw,
}

impl Flawed {
    async fn end(&self, agent: &AgentId, log: &str) -> Result<Option<Position>, Error> {
        Ok(self.inner.read(ReadLog::last(agent, log, 0)).await?.map(|chunk| chunk.end()))
    }
}

impl Backend for Flawed {
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease> {
        if self.flaw != Flaw::LeasesExcludeNobody {
            return self.inner.lease(request);
        }
        let key = SessionKey::new(&Uuid::new_v4().to_string());
        Box::pin(async move {
            self.inner.lease(LeaseRequest::new(request.agent(), &key, request.settings())).await
        })
    }

    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>> {
        self.inner.leased(agent)
    }

    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>> {
        Box::pin(async move {
            let mut rows = self.inner.read_rows(request).await?;
            if self.flaw == Flaw::RowsAreSortedByKey {
                rows.sort_by(|left, right| left.key().cmp(right.key()));
            }
            Ok(rows)
        })
    }

    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        match self.flaw {
            Flaw::SwapsAreNotFenced => {
                self.inner.swap_rows(SwapRows::new(request.agent(), request.changes()))
            }
            Flaw::SwapsAreNotAtomic => Box::pin(async move {
                let mut versions = Vec::new();
                for change in request.changes().chunks(1) {
                    versions.extend(
                        self.inner.swap_rows(SwapRows::new(request.agent(), change)).await?,
                    );
                }
                Ok(versions)
            }),
            _ => self.inner.swap_rows(request),
        }
    }

    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>> {
        self.inner.read(request)
    }

    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
        Box::pin(async move {
            let (lease, log) = (request.lease(), request.log());
            let text = String::from_utf8_lossy(request.bytes());
            let request = match self.flaw {
                Flaw::LogsAreText => Append::new(lease, log, request.expected(), text.as_bytes()),
                Flaw::AppendsIgnoreThePosition => {
                    Append::new(lease, log, self.end(lease.agent(), log).await?, request.bytes())
                }
                _ => request,
            };
            self.inner.append(request).await
        })
    }

    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()> {
        self.inner.sync(lease)
    }

    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position> {
        Box::pin(async move {
            match self.end(request.agent(), request.to()).await? {
                Some(end) if self.flaw == Flaw::RenamesOverwrite => {
                    self.inner.rename(request.replacing(end)).await
                }
                _ => self.inner.rename(request).await,
            }
        })
    }

    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool> {
        self.inner.remove(request)
    }

    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>> {
        self.inner.list(agent)
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        self.inner.agents()
    }
}
