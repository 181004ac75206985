use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use futures_lite::future::block_on;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use turnkeep_session_store::Row;
use turnkeep_session_store::internal::RECORD_FOLDER;

use super::*;
use crate::*;

const OLD: Duration = Duration::from_secs(90 * 24 * 3600);

/// The files backend, with something that happens just before the first call of one method.
struct Stage {
    files: Files,
    agent: AgentId,
    now: SystemTime,
    root: TempDir,
    cue: Mutex<Option<(&'static str, Interruption)>>,
}

type Interruption = Box<dyn FnOnce(&Stage) + Send>;

impl Stage {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let files = Files::open(root.path()).unwrap();
        Self {
            files,
            agent: AgentId::default(),
            now: SystemTime::now(),
            root,
            cue: Mutex::new(None),
        }
    }

    fn before(&self, method: &'static str, interruption: impl FnOnce(&Stage) + Send + 'static) {
        *self.cue.lock() = Some((method, Box::new(interruption)));
    }

    fn enter(&self, method: &str) -> &Files {
        let cue = self.cue.lock().take_if(|(awaited, _)| *awaited == method);
        cue.into_iter().for_each(|(_, interruption)| interruption(self));
        &self.files
    }

    fn path(&self, name: &str) -> PathBuf {
        self.files.store_path(&self.agent).with_file_name(name)
    }

    fn put_file(&self, name: &str, age: Duration) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::File::create(self.path(name)).unwrap().set_modified(self.now - age).unwrap();
    }

    fn put_row(&self, name: &str, file: &str, age: Duration) {
        let mut row =
            Row::parse(&json!({"sessionId": name, "sessionFile": file}).to_string()).unwrap();
        row.touch(self.now - age);
        let old = block_on(self.files.read_rows(ReadRows::one(&self.agent, &key(name)))).unwrap();
        let change = RowChange::put(key(name), old.first().map(StoredRow::version), row);
        block_on(self.files.swap_rows(SwapRows::new(&self.agent, &[change]))).unwrap();
    }

    fn put_session(&self, name: &str, age: Duration) {
        self.put_file(&format!("{name}.jsonl"), age);
        self.put_row(name, &format!("{name}.jsonl"), age);
    }

    fn hold(&self, name: &str) -> Lease {
        block_on(self.files.lease(LeaseRequest::new(
            &self.agent,
            &key(name),
            LockSettings::default(),
        )))
        .unwrap()
    }

    fn maintenance(&self) -> Maintenance<'_> {
        let impatient = LockSettings::default().with_acquire_timeout(Duration::from_millis(20));
        Maintenance::new(self, &self.agent, self.now).with_lock_settings(impatient)
    }

    fn clean_up(&self) -> MaintenanceReport {
        block_on(self.maintenance().run(&MaintenanceSettings::openclaw(), &Pass::cleanup()))
            .unwrap()
    }

    fn keys(&self) -> Vec<String> {
        let rows = block_on(self.files.read_rows(ReadRows::all(&self.agent))).unwrap();
        rows.iter().map(|row| row.key().rest().to_owned()).collect()
    }

    /// The logs' names, less the stamps of archives, and without the ownership records.
    fn logs(&self) -> Vec<String> {
        let logs = block_on(self.files.list(&self.agent)).unwrap();
        let logs = logs.iter().filter(|log| !log.name().starts_with(RECORD_FOLDER));
        logs.map(|log| log.name().split(".20").next().unwrap().to_owned()).collect()
    }
}

fn no_copies(_: SessionKey, _: Vec<String>) -> Pending<'static, ()> {
    Box::pin(async { Ok(()) })
}

fn key(name: &str) -> SessionKey {
    SessionKey::for_agent(&AgentId::default(), name)
}

impl std::fmt::Debug for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.files.fmt(formatter)
    }
}

macro_rules! forward {
    ($($method:ident($request:ty) -> $output:ty;)*) => {$(
        fn $method<'a>(&'a self, request: $request) -> Pending<'a, $output> {
            self.enter(stringify!($method)).$method(request)
        }
    )*};
}

impl Backend for Stage {
    forward! {
        lease(LeaseRequest<'a>) -> Lease;
        leased(&'a AgentId) -> Vec<SessionKey>;
        list_folder(ListFolder<'a>) -> Vec<LogInfo>;
        lock_log(LockLog<'a>) -> ();
        read_rows(ReadRows<'a>) -> Vec<StoredRow>;
        swap_rows(SwapRows<'a>) -> Vec<Option<RowVersion>>;
        read(ReadLog<'a>) -> Option<Chunk>;
        append(Append<'a>) -> Position;
        sync(&'a Lease) -> ();
        rename(Rename<'a>) -> Position;
        remove(Remove<'a>) -> bool;
        list(&'a AgentId) -> Vec<LogInfo>;
        locate(Locate<'a>) -> Option<String>;
    }

    fn release(&self, lease: Lease) -> Pending<'_, ()> {
        self.files.release(lease)
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        self.files.agents()
    }

    fn layout(&self, agent: &AgentId) -> Layout {
        self.files.layout(agent)
    }
}

#[test]
fn a_dry_run_changes_nothing_and_lists_what_the_real_run_removes() {
    let stage = Stage::new();
    stage.put_session("old", OLD);
    stage.put_session("new", Duration::ZERO);
    stage.put_file("orphan.jsonl", OLD);

    let (dry_run, settings) =
        (stage.maintenance().with_dry_run(true), MaintenanceSettings::openclaw());
    let planned = block_on(dry_run.run(&settings, &Pass::cleanup())).unwrap();
    assert_eq!((planned.is_applied(), stage.keys().len(), stage.logs().len()), (false, 2, 3));

    let done = stage.clean_up();
    assert!(done.is_applied());
    assert_eq!(done.plan(), planned.plan());
    assert_eq!(stage.keys(), ["new"]);
    assert_eq!(stage.logs(), ["new.jsonl", "old.jsonl.deleted", "orphan.jsonl.deleted"]);
    assert!(block_on(stage.files.leased(&stage.agent)).unwrap().is_empty());
}

#[test]
fn the_row_has_gone_before_its_transcript_is_touched() {
    let stage = Stage::new();
    stage.put_session("old", OLD);
    stage.before("rename", |stage| assert!(stage.keys().is_empty()));
    stage.clean_up();
    assert!(stage.cue.lock().is_none());
}

#[test]
fn sessions_that_are_leased_before_or_during_a_cleanup_are_spared() {
    let stage = Stage::new();
    ["before", "during", "idle"].into_iter().for_each(|name| stage.put_session(name, OLD));
    let _before = stage.hold("before");
    let (keep, _during) = std::sync::mpsc::channel();
    stage.before("append", move |stage| keep.send(stage.hold("during")).unwrap());

    assert_eq!(stage.clean_up().plan().rows().len(), 1);
    assert_eq!(stage.keys(), ["before", "during"]);
    assert_eq!(stage.logs(), ["before.jsonl", "during.jsonl", "idle.jsonl.deleted"]);
}

#[test]
fn a_row_that_is_updated_during_a_cleanup_stays_with_its_transcript() {
    let stage = Stage::new();
    stage.put_session("revived", OLD);
    stage.before("swap_rows", |stage| stage.put_row("revived", "revived.jsonl", Duration::ZERO));
    assert!(stage.clean_up().plan().is_empty());
    assert_eq!(stage.logs(), ["revived.jsonl"]);
}

#[test]
fn a_file_that_a_new_row_takes_up_during_a_cleanup_stays() {
    let stage = Stage::new();
    stage.put_session("old", OLD);
    stage.before("swap_rows", |stage| stage.put_row("heir", "old.jsonl", Duration::ZERO));
    assert_eq!(stage.clean_up().spared_files(), ["old.jsonl"]);
    assert_eq!(stage.logs(), ["old.jsonl"]);
}

#[cfg(unix)]
#[test]
fn a_transcript_that_a_row_reaches_through_a_link_is_no_orphan() {
    let stage = Stage::new();
    stage.put_file("real.jsonl", OLD);
    std::os::unix::fs::symlink("real.jsonl", stage.path("alias.jsonl")).unwrap();
    stage.put_row("live", "alias.jsonl", Duration::ZERO);
    assert!(stage.clean_up().plan().is_empty());
}

#[test]
fn agents_that_share_a_folder_leave_each_others_transcripts_alone() {
    let mut stage = Stage::new();
    let home = Some(stage.root.path());
    stage.files = stage.files.clone().with_store_template("~/{agentId}.json", home).unwrap();
    stage.put_file("theirs.jsonl", OLD);
    stage.put_row("theirs", "theirs.jsonl", Duration::ZERO);

    stage.agent = AgentId::new("work");
    assert!(stage.clean_up().plan().is_empty());
    assert!(matches!(
        block_on(stage.maintenance().delete_agent(&no_copies)),
        Err(Error::Refused { .. })
    ));
}

#[test]
fn a_transcript_that_another_agents_row_points_at_is_no_orphan() {
    let mut stage = Stage::new();
    stage.put_session("own", Duration::ZERO);
    stage.put_file("lent.jsonl", OLD);
    let lent = stage.path("lent.jsonl");
    stage.agent = AgentId::new("work");
    stage.put_row("borrower", lent.to_str().unwrap(), Duration::ZERO);

    stage.agent = AgentId::default();
    assert!(stage.clean_up().plan().is_empty());
}

#[test]
fn erasing_waits_for_the_turn_and_is_not_stopped_by_an_abandoned_lock() {
    let stage = Stage::new();
    stage.put_session("private", Duration::ZERO);
    stage.put_session("other", Duration::ZERO);
    stage.put_file("private.jsonl.bak.2026-01-01T00-00-00.000Z", OLD);
    stage.put_file("private.jsonl.lock", OLD);

    let turn = stage.hold("private");
    assert!(matches!(
        block_on(stage.maintenance().erase(&key("private"), &no_copies)),
        Err(Error::Busy { .. })
    ));
    block_on(stage.files.release(turn)).unwrap();

    block_on(stage.maintenance().erase(&key("private"), &no_copies)).unwrap();
    assert_eq!((stage.keys(), stage.logs()), (vec!["other".into()], vec!["other.jsonl".into()]));
    assert!(!stage.path("private.jsonl.lock").exists());
}

#[test]
fn erasing_keeps_the_row_while_another_program_holds_the_transcript() {
    let stage = Stage::new();
    stage.put_session("private", Duration::ZERO);
    stage.put_file("private.jsonl.lock", Duration::ZERO);
    assert!(matches!(
        block_on(stage.maintenance().erase(&key("private"), &no_copies)),
        Err(Error::Busy { .. })
    ));
    assert_eq!(stage.keys(), ["private"]);
}

#[test]
fn a_deleted_agent_is_no_longer_listed() {
    let stage = Stage::new();
    ["main", "a", "b"].into_iter().for_each(|name| stage.put_session(name, Duration::ZERO));
    stage.put_file("orphan.jsonl", Duration::ZERO);

    let (maintenance, turn) = (stage.maintenance(), stage.hold("b"));
    assert!(matches!(block_on(maintenance.delete_agent(&no_copies)), Err(Error::Busy { .. })));
    assert_eq!(stage.logs().len(), 4);
    block_on(stage.files.release(turn)).unwrap();

    let deleting: Pending<'_, _> = Box::pin(maintenance.delete_agent(&no_copies));
    assert_eq!(block_on(deleting).unwrap().plan().rows().len(), 3);
    assert!(block_on(stage.files.agents()).unwrap().is_empty());
}

#[test]
fn an_interrupted_erase_is_finished_by_the_next() {
    let stage = Stage::new();
    stage.put_session("private", Duration::ZERO);
    stage.before("remove", |_| panic!("the process ends here"));
    let erase = || block_on(stage.maintenance().erase(&key("private"), &no_copies));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(erase)).is_err());

    let patient = Maintenance::new(&stage, &stage.agent, stage.now);
    block_on(patient.erase(&key("private"), &no_copies)).unwrap();
    assert_eq!((stage.keys(), stage.logs()), (vec![], vec![]));
}

#[test]
fn a_transcript_in_a_subfolder_goes_with_its_row_and_its_neighbours_stay() {
    let removals: [fn(&Stage) -> MaintenanceReport; 3] = [
        |stage| block_on(stage.maintenance().erase(&key("nested"), &no_copies)).unwrap(),
        |stage| block_on(stage.maintenance().delete_agent(&no_copies)).unwrap(),
        Stage::clean_up,
    ];
    for remove in removals {
        let stage = Stage::new();
        stage.put_file("sub/nested.jsonl", OLD);
        stage.put_file("sub/unrelated.jsonl", OLD);
        stage.put_row("nested", "sub/nested.jsonl", OLD);
        stage.put_row("astray", "sub/unrelated.jsonl/not-a-folder.jsonl", OLD);
        remove(&stage);
        assert!(!stage.keys().contains(&"nested".to_owned()));
        assert!(!stage.path("sub/nested.jsonl").exists());
        assert!(stage.path("sub/unrelated.jsonl").exists());
    }
}

#[cfg(unix)]
#[test]
fn erasing_does_not_follow_a_link_in_a_subfolder_to_another_conversation() {
    let stage = Stage::new();
    stage.put_session("other", Duration::ZERO);
    stage.put_file("sub/nested.jsonl", OLD);
    std::os::unix::fs::symlink("../other.jsonl", stage.path("sub/link.jsonl")).unwrap();
    let row = json!({"sessionId": "mine", "turnkeepPredecessors": ["sub/link.jsonl", "sub/nested.jsonl"]});
    let change = RowChange::put(key("mine"), None, Row::parse(&row.to_string()).unwrap());
    block_on(stage.files.swap_rows(SwapRows::new(&stage.agent, &[change]))).unwrap();

    let error = block_on(stage.maintenance().erase(&key("mine"), &no_copies)).unwrap_err();
    assert!(error.to_string().contains("other.jsonl is another conversation's"), "{error}");
    assert!(stage.path("other.jsonl").exists() && !stage.path("sub/nested.jsonl").exists());
}

#[test]
fn a_file_that_cannot_be_archived_is_reported_and_the_others_still_are() {
    let stage = Stage::new();
    let leaves_no_room_for_a_stamp = format!("{}.jsonl", "m".repeat(230));
    stage.put_session("a", OLD);
    stage.put_file(&leaves_no_room_for_a_stamp, OLD);
    stage.put_row("m", &leaves_no_room_for_a_stamp, OLD);
    stage.put_session("z", OLD);

    let report = stage.clean_up();
    let [setback] = report.setbacks() else { panic!("{report:?}") };
    assert!(setback.to_string().contains(&leaves_no_room_for_a_stamp), "{setback}");
    assert_eq!(stage.logs(), ["a.jsonl.deleted", &leaves_no_room_for_a_stamp, "z.jsonl.deleted"]);
}

#[test]
fn a_lock_in_a_subfolder_stops_an_erase_before_anything_has_gone() {
    let stage = Stage::new();
    ["earlier.jsonl", "sub/now.jsonl", "sub/now.jsonl.lock"]
        .into_iter()
        .for_each(|name| stage.put_file(name, Duration::ZERO));
    let row = json!({"sessionId": "mine", "sessionFile": "sub/now.jsonl", "turnkeepPredecessors": ["earlier.jsonl"]});
    let change = RowChange::put(key("mine"), None, Row::parse(&row.to_string()).unwrap());
    block_on(stage.files.swap_rows(SwapRows::new(&stage.agent, &[change]))).unwrap();

    assert!(matches!(
        block_on(stage.maintenance().erase(&key("mine"), &no_copies)),
        Err(Error::Busy { .. })
    ));
    assert_eq!(stage.logs(), ["earlier.jsonl"]);
}
