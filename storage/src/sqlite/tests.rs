use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use rusqlite::Connection;
use tempfile::TempDir;
use turnkeep_session_store::{AgentId, Row, SessionKey};

use super::Sqlite;
use crate::{
    Append, Backend, Error, Lease, LeaseRequest, LockSettings, Position, ReadLog, ReadRows, Remove,
    Rename, RowChange, RowPage, SwapRows, check_conformance,
};

struct Place {
    folder: TempDir,
    agent: AgentId,
}

impl Place {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), agent: AgentId::default() }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("state.db")
    }

    fn open(&self) -> Sqlite {
        Sqlite::open(self.path()).unwrap()
    }

    /// Another program's connection.
    fn outsider(&self) -> Connection {
        Connection::open(self.path()).unwrap()
    }

    fn lease(&self, backend: &Sqlite, key: &str) -> Lease {
        let settings = LockSettings::default().with_acquire_timeout(Duration::from_millis(200));
        block_on(backend.lease(LeaseRequest::new(&self.agent, &SessionKey::new(key), settings)))
            .unwrap()
    }

    fn append(&self, backend: &Sqlite, lease: &Lease, log: &str, text: &str) -> Position {
        let end = block_on(backend.read(ReadLog::last(&self.agent, log, 0))).unwrap();
        let append = Append::new(lease, log, end.map(|chunk| chunk.end()), text.as_bytes());
        block_on(backend.append(append)).unwrap()
    }

    /// Stores a row with this label, or removes the row.
    fn set(&self, backend: &Sqlite, lease: &Lease, key: &str, label: Option<(&str, usize)>) {
        let key = SessionKey::new(key);
        let old = block_on(backend.read_rows(ReadRows::one(&self.agent, &key))).unwrap();
        let version = old.first().map(|stored| stored.version());
        let changes = [match label {
            Some((label, time)) => RowChange::put(key, version, row(label, time)),
            None => RowChange::remove(key, version.unwrap()),
        }];
        let swap = SwapRows::new(&self.agent, &changes).with_lease(lease).provisional();
        block_on(backend.swap_rows(swap)).unwrap();
    }

    /// The content of every file. Closing them drops this process's locks, which no rival minds.
    fn everything(&self) -> String {
        let files = fs::read_dir(&self.folder).unwrap().map(|file| file.unwrap().path());
        files.map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()).collect()
    }
}

fn row(label: &str, time: usize) -> Row {
    Row::parse(&format!(r#"{{"updatedAt":{time},"label":"{label}"}}"#)).unwrap()
}

#[test]
fn sqlite_conforms() {
    let place = Place::new();
    let report = block_on(check_conformance(&place.open(), &place.open()));
    assert!(report.is_ok(), "{report}");
}

#[test]
fn handles_that_open_a_new_file_together_all_succeed() {
    let place = Place::new();
    std::thread::scope(|scope| {
        for number in 0..8 {
            let place = &place;
            scope.spawn(move || drop(place.lease(&place.open(), &number.to_string())));
        }
    });
}

#[cfg(unix)]
#[test]
fn the_file_and_all_beside_it_are_private() {
    use std::os::unix::fs::PermissionsExt;
    let place = Place::new();
    fs::write(place.path(), "").unwrap();
    fs::set_permissions(place.path(), fs::Permissions::from_mode(0o644)).unwrap();
    let backend = place.open();
    let _lease = place.lease(&backend, "a");
    let files = fs::read_dir(&place.folder).unwrap().map(|file| file.unwrap().metadata().unwrap());
    assert_eq!(Vec::from_iter(files.map(|file| file.permissions().mode() & 0o777)), [0o600; 5]);
}

#[test]
fn a_newer_schema_and_another_programs_database_are_refused_untouched() {
    let (newer, foreign) = (Place::new(), Place::new());
    drop(newer.open());
    newer.outsider().pragma_update(None, "user_version", 2).unwrap();
    foreign.outsider().execute("CREATE TABLE notes (text)", []).unwrap();
    for (place, reason) in [(newer, "newer turnkeep"), (foreign, "another program")] {
        let before = (place.everything(), fs::read_dir(&place.folder).unwrap().count());
        let error = Sqlite::open(place.path()).unwrap_err();
        assert!(matches!(error, Error::Refused { .. }) && error.to_string().contains(reason));
        assert!((place.everything(), fs::read_dir(&place.folder).unwrap().count()) == before);
    }
}

#[test]
fn damage_to_any_page_is_an_error_or_changes_nothing_that_is_read() {
    let (place, text) = (Place::new(), "The peas need water. ".repeat(300));
    let backend = place.open();
    let lease = place.lease(&backend, "a");
    place.append(&backend, &lease, "a.jsonl", &text);
    place.set(&backend, &lease, "a", Some(("Garden", 1)));
    drop((lease, backend));
    let whole = fs::read(place.path()).unwrap();

    let mut damaged = Vec::from_iter(
        [0, 1, 100, 2048, whole.len() - 2048, whole.len() - 900].map(|len| whole[..len].to_vec()),
    );
    for (page, filler) in (0..whole.len() / 2048).flat_map(|page| [(page, 0), (page, 0xa5)]) {
        damaged.push(whole.clone());
        damaged.last_mut().unwrap()[page * 2048..][..2048].fill(filler);
    }
    for word in [&b"Garden"[..], b"peas"] {
        damaged.push(whole.clone());
        damaged.last_mut().unwrap()
            [whole.windows(word.len()).position(|it| it == word).unwrap()] ^= 1;
    }
    for (number, bytes) in damaged.iter().enumerate() {
        fs::write(place.path(), bytes).unwrap();
        let read = Sqlite::open(place.path()).and_then(|backend| {
            let rows =
                block_on(backend.read_rows(ReadRows::one(&place.agent, &SessionKey::new("a"))))?;
            let log = block_on(backend.read(ReadLog::last(&place.agent, "a.jsonl", u64::MAX)))?;
            Ok((rows[0].row().clone(), log.unwrap().into_bytes()))
        });
        match read {
            Ok(read) => assert!(read == (row("Garden", 1), text.clone().into_bytes()), "{number}"),
            Err(error) => {
                assert!(error.to_string().contains("state.db: the database is damaged"), "{error}");
            }
        }
        assert!(fs::read(place.path()).unwrap() == *bytes, "{number} was written to");
    }
}

#[test]
fn deleting_the_file_starts_a_new_database() {
    let place = Place::new();
    drop(place.open());
    fs::remove_file(place.path()).unwrap();
    assert_eq!(block_on(place.open().agents()).unwrap(), []);
}

/// With `secure_delete` alone, rebalancing leaves copies of a few of these behind.
#[test]
fn nothing_that_was_deleted_stays_in_any_file_after_the_trees_have_been_churned() {
    const USERS: usize = 600;
    let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(1));
    let backend = place.open();
    let gate = place.lease(&backend, "gate");
    let key = |user: usize| format!("{}<{user}>", user * 7919 % 1000);
    for (time, user) in (0..USERS).chain((0..3000).map(|_| random.usize(..USERS))).enumerate() {
        let text = format!("<{user}>").repeat(1 + time * 31 % 90);
        place.set(&backend, &gate, &key(user), Some((&text, time)));
        place.append(&backend, &gate, &format!("{user}.jsonl"), &text);
    }
    let erased = Vec::from_iter((0..USERS).step_by(3));
    let leases = Vec::from_iter(erased.iter().map(|user| place.lease(&backend, &key(*user))));
    for user in &erased {
        let log = format!("{user}.jsonl");
        assert!(
            block_on(backend.remove(Remove::new(&place.agent, &log).with_lease(&gate))).unwrap()
        );
        place.set(&backend, &gate, &key(*user), None);
    }
    for lease in [gate].into_iter().chain(leases) {
        block_on(backend.release(lease)).unwrap();
    }
    let everything = place.everything();
    let found = everything.split('<').filter_map(|rest| rest.split_once('>')?.0.parse().ok());
    let found: std::collections::BTreeSet<usize> = found.filter(|user| *user >= 10).collect();
    assert_eq!(Vec::from_iter(found), Vec::from_iter((10..USERS).filter(|user| user % 3 != 0)));
}

#[test]
fn a_replaced_log_and_a_row_rewritten_after_it_leave_nothing_behind() {
    let place = Place::new();
    let backend = place.open();
    let lease = place.lease(&backend, "a");
    let end = place.append(&backend, &lease, "a.jsonl", "kept, zanzibar");
    place.set(&backend, &lease, "a", Some(("timbuktu", 1)));
    place.append(&backend, &lease, "a.tmp", "kept");
    let rename = Rename::new(&place.agent, "a.tmp", "a.jsonl").replacing(end).with_lease(&lease);
    block_on(backend.rename(rename)).unwrap();
    assert!(!place.everything().contains("zanzibar"));
    place.set(&backend, &lease, "a", Some(("", 1)));
    block_on(backend.release(lease)).unwrap();
    assert!(!place.everything().contains("timbuktu"));
}

#[test]
fn a_reader_that_keeps_deleted_text_in_the_wal_fails_the_sync_until_it_ends() {
    let place = Place::new();
    let (backend, reader) = (place.open(), place.outsider());
    let lease = place.lease(&backend, "a");
    place.append(&backend, &lease, "a.jsonl", "zanzibar");
    reader.execute_batch("BEGIN; SELECT * FROM turnkeep_logs").unwrap();
    block_on(backend.remove(Remove::new(&place.agent, "a.jsonl").with_lease(&lease))).unwrap();
    assert!(matches!(block_on(backend.sync(&lease)), Err(Error::Busy { .. })));
    reader.execute_batch("COMMIT").unwrap();
    block_on(backend.sync(&lease)).unwrap();
    assert!(!place.everything().contains("zanzibar"));
}

#[test]
fn reads_go_on_while_another_program_holds_the_write_lock_and_a_failed_release_is_made_good() {
    let place = Place::new();
    let (backend, writer) = (place.open(), place.outsider());
    let lease = place.lease(&backend, "a");
    let end = place.append(&backend, &lease, "a.jsonl", "one");
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut append = backend.append(Append::new(&lease, "a.jsonl", Some(end), b"two"));
    assert!(block_on(poll_once(&mut append)).is_none());
    let read = block_on(backend.read(ReadLog::last(&place.agent, "a.jsonl", 9))).unwrap();
    assert_eq!(read.unwrap().bytes(), b"one");
    assert!(matches!(block_on(append), Err(Error::Busy { .. })));
    assert!(matches!(block_on(backend.release(lease)), Err(Error::Busy { .. })));

    writer.execute_batch("COMMIT").unwrap();
    let key = SessionKey::new("a");
    block_on(place.open().lease(LeaseRequest::new(&place.agent, &key, LockSettings::default())))
        .unwrap();
}

#[test]
fn a_lease_whose_holder_looks_dead_is_taken_and_writes_nothing_more() {
    let place = Place::new();
    let (first, second) = (place.open(), place.open());
    let (ousted, _other) = (place.lease(&first, "a"), place.lease(&second, "b"));
    fs::remove_file(place.folder.path().join("state.db-holder-0")).unwrap();
    let _taken = place.lease(&second, "a");
    let refusal = block_on(first.append(Append::new(&ousted, "a.jsonl", None, b"late")));
    assert!(matches!(refusal, Err(Error::LeaseLost { .. })), "{refusal:?}");
    block_on(first.release(ousted)).unwrap();
    assert_eq!(block_on(first.leased(&place.agent)).unwrap(), ["a", "b"].map(SessionKey::new));
}

#[test]
fn pages_are_the_same_under_a_common_prefix_and_a_rare_one() {
    let place = Place::new();
    let backend = place.open();
    let put = |n: usize| RowChange::put(SessionKey::new(&format!("k{n}")), None, row("", n % 7));
    let changes = Vec::from_iter((0..2500).map(put));
    block_on(backend.swap_rows(SwapRows::new(&place.agent, &changes))).unwrap();
    let all = block_on(backend.read_rows(ReadRows::all(&place.agent))).unwrap();
    let keys = |rows: Vec<crate::StoredRow>| Vec::from_iter(rows.iter().map(|it| it.key().clone()));
    let after = SessionKey::new("k2400");
    for prefix in ["", "k", "k24", "x"] {
        let first = RowPage::new(prefix, 40);
        for page in [first, first.starting_after(3, &after)] {
            let read = block_on(backend.read_rows(ReadRows::paged(&place.agent, page))).unwrap();
            assert_eq!(keys(read), keys(page.select(all.clone())), "{page:?}");
        }
    }
}
