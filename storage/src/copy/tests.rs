use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_lite::future::{block_on, poll_once};
use tempfile::{TempDir, tempdir};
use turnkeep_session_store::{AgentId, Row, SessionKey};
use turnkeep_testkit::skip;

use super::{BYTES_PER_STEP, CopyReport, copy};
use crate::{Backend, Error, Files, Locate, Memory, ReadLog, ReadRows, RowChange, SwapRows};

const MAIN: &str = "agents/main/sessions";
const SAMPLE: &str = "2ba08377-77dd-4455-969e-77e7ea6351fa.jsonl";

type Tree = BTreeMap<PathBuf, Vec<u8>>;

/// Every file under a folder.
fn tree(root: &Path) -> Tree {
    let (mut files, mut folders) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                files.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read(&path).unwrap());
            }
        }
    }
    files
}

/// The files that hold data, without those that only carry a lock.
fn data(root: &Path) -> Tree {
    let mut files = tree(root);
    files.retain(|path, _| !path.iter().any(|part| part.as_encoded_bytes().starts_with(b".")));
    files
}

fn write(root: &Path, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// The samples as a state folder, with every other kind of file and a second agent.
fn state_folder() -> TempDir {
    let root = tempdir().unwrap();
    let main = root.path().join(MAIN);
    for (name, bytes) in tree(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/samples")) {
        match name.to_str().unwrap() {
            "transcript.jsonl" => write(&main, SAMPLE, bytes),
            name if name == "sessions.json" || name.starts_with("skills-prompts") => {
                write(&main, name, bytes)
            }
            _ => {}
        }
    }
    write(
        &main,
        "old.jsonl.reset.2026-06-15T09-30-00.123Z",
        "\u{feff}{\"text\":\"\\u0000 \\ud83d\"}\r\n",
    );
    write(&main, "old.trajectory-path.json", "{}");
    write(&main, "torn.jsonl", b"{}\n\0\0\xff{\"half");
    write(&main, "empty.jsonl", "");
    let mut random = fastrand::Rng::with_seed(1);
    let long: Vec<u8> = (0..BYTES_PER_STEP * 2 + 7).map(|_| random.u8(..)).collect();
    write(root.path(), "agents/work/sessions/long.jsonl", long);
    root
}

fn files(root: &TempDir) -> Files {
    Files::open(root.path()).unwrap()
}

fn run(from: &dyn Backend, to: &dyn Backend) -> Result<CopyReport, Error> {
    block_on(copy(from, to, |_| {}))
}

fn assert_same_data(found: &Path, expected: &Path) {
    let (found, expected) = (data(found), data(expected));
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    for (name, bytes) in &expected {
        assert!(found[name] == *bytes, "{} differs", name.display());
    }
}

fn transcript_of(backend: &dyn Backend, key: &str) -> Vec<u8> {
    let (agent, key) = (AgentId::default(), SessionKey::new(key));
    let rows = block_on(backend.read_rows(ReadRows::one(&agent, &key))).unwrap();
    let name = block_on(backend.locate(Locate::new(&agent, &key, rows[0].row()))).unwrap().unwrap();
    block_on(backend.read(ReadLog::last(&agent, &name, u64::MAX))).unwrap().unwrap().into_bytes()
}

/// Copies the samples, and the corpus if there is one, into `through` and out to a new folder.
pub(crate) fn assert_round_trip_is_exact(through: &dyn Backend) {
    let (source, target) = (state_folder(), tempdir().unwrap());
    if let Some(corpus) = skip::unless_set("TURNKEEP_CORPUS") {
        let corpus = tree(Path::new(&corpus));
        assert!(!corpus.is_empty());
        corpus.iter().for_each(|(name, bytes)| {
            write(&source.path().join("agents/corpus/sessions"), name, bytes)
        });
    }
    let before = tree(source.path());
    let there = run(&files(&source), through).unwrap();
    let back = run(through, &files(&target)).unwrap();

    assert_eq!(there, back);
    assert!(tree(source.path()) == before, "the source was changed");
    assert_same_data(target.path(), source.path());
    let sample = fs::read(source.path().join(MAIN).join(SAMPLE)).unwrap();
    drop(source);
    assert!(transcript_of(through, "agent:main:main") == sample);
    assert!(transcript_of(&files(&target), "agent:main:main") == sample);
}

/// Rows whose absolute paths would mean something else, or nothing, once the folder has gone.
pub(crate) fn assert_odd_paths_still_lead_to_their_transcripts(through: &dyn Backend) {
    let (source, target) = (tempdir().unwrap(), tempdir().unwrap());
    let places = [
        ("own", "main/sessions/x.jsonl"),
        ("nested", "main/sessions/in/x.jsonl"),
        ("lent", "work/sessions/x.jsonl"),
    ];
    let mut store = serde_json::Map::new();
    for (key, place) in places {
        let path = source.path().join("agents").join(place);
        write(source.path(), &path, key);
        store.insert(
            format!("agent:main:{key}"),
            serde_json::json!({"sessionId": key, "sessionFile": path}),
        );
    }
    write(&source.path().join(MAIN), "sessions.json", serde_json::to_string(&store).unwrap());

    run(&files(&source), through).unwrap();
    assert_eq!(run(&files(&source), through).unwrap().rows_present(), 3);
    let moved = tempdir().unwrap();
    run(&files(&source), &files(&moved)).unwrap();
    drop(source);
    run(through, &files(&target)).unwrap();
    for (key, _) in places {
        assert_eq!(transcript_of(through, &format!("agent:main:{key}")), key.as_bytes());
        assert_eq!(transcript_of(&files(&target), &format!("agent:main:{key}")), key.as_bytes());
        assert_eq!(transcript_of(&files(&moved), &format!("agent:main:{key}")), key.as_bytes());
    }
    assert_eq!(block_on(through.list(&AgentId::new("work"))).unwrap().len(), 1);
}

#[test]
fn files_come_back_from_memory_byte_for_byte() {
    assert_round_trip_is_exact(&Memory::new());
}

#[test]
fn rows_find_their_transcripts_after_a_copy_through_memory() {
    assert_odd_paths_still_lead_to_their_transcripts(&Memory::new());
}

#[test]
fn a_second_run_writes_nothing() {
    let (source, target) = (state_folder(), Memory::new());
    let first = run(&files(&source), &target).unwrap();
    let second = run(&files(&source), &target).unwrap();
    assert_eq!(
        (first.agents(), first.logs(), first.bytes_present(), first.rows_present()),
        (2, 7, 0, 0)
    );
    assert_eq!((second.bytes(), second.rows()), (0, 0));
    assert_eq!((second.bytes_present(), second.rows_present()), (first.bytes(), first.rows()));
}

#[test]
fn a_copy_that_is_dropped_at_any_step_can_be_finished() {
    let source = state_folder();
    let (origin, steps) = (files(&source), AtomicUsize::new(0));
    let counted = |_: &CopyReport| _ = steps.fetch_add(1, Ordering::Relaxed);
    let whole = block_on(copy(&origin, &Memory::new(), counted)).unwrap();

    for stop in 1..steps.load(Ordering::Relaxed) {
        steps.store(0, Ordering::Relaxed);
        let half = Memory::new();
        let mut interrupted = Box::pin(copy(&origin, &half, counted));
        while steps.load(Ordering::Relaxed) < stop
            && block_on(poll_once(&mut interrupted)).is_none()
        {
            std::thread::yield_now();
        }
        drop(interrupted);

        let rest = run(&origin, &half).unwrap();
        assert_eq!(rest.bytes() + rest.bytes_present(), whole.bytes());
        assert_eq!(rest.rows() + rest.rows_present(), whole.rows());
        assert_eq!(run(&half, &origin).unwrap().bytes_present(), whole.bytes());
    }
}

#[test]
fn a_file_that_a_crash_cut_short_is_completed() {
    let (source, target) = (state_folder(), tempdir().unwrap());
    let name = Path::new(MAIN).join(SAMPLE);
    write(target.path(), &name, &fs::read(source.path().join(&name)).unwrap()[..100]);
    assert_eq!(run(&files(&source), &files(&target)).unwrap().bytes_present(), 100);
    assert_same_data(target.path(), source.path());
}

#[test]
fn a_different_log_is_left_as_it_is() {
    let source = state_folder();
    for theirs in ["[", "[]", "{} and more"] {
        let target = tempdir().unwrap();
        let name = Path::new(MAIN).join("old.trajectory-path.json");
        write(target.path(), &name, theirs);
        let error = run(&files(&source), &files(&target)).unwrap_err();
        assert!(
            error.to_string().contains("different log named \"old.trajectory-path.json\""),
            "{error}"
        );
        assert_eq!(fs::read_to_string(target.path().join(name)).unwrap(), theirs);
        assert!(!target.path().join(MAIN).join("sessions.json").exists());
    }
}

#[test]
fn a_different_row_stops_the_copy_before_its_agent_is_touched() {
    let (source, target, agent) = (state_folder(), Memory::new(), AgentId::default());
    let theirs = Row::parse(r#"{"sessionId":"theirs"}"#).unwrap();
    let changes = [RowChange::put(SessionKey::new("agent:main:main"), None, theirs.clone())];
    block_on(target.swap_rows(SwapRows::new(&agent, &changes))).unwrap();

    let error = run(&files(&source), &target).unwrap_err();
    assert!(error.to_string().contains("different row for agent:main:main"), "{error}");
    let rows = block_on(target.read_rows(ReadRows::all(&agent))).unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|stored| stored.row())), [&theirs]);
    assert_eq!(block_on(target.list(&agent)).unwrap(), []);
}

#[test]
fn checkpoints_of_a_store_in_a_folder_of_its_own_still_lead_to_their_transcripts() {
    let (source, target) = (tempdir().unwrap(), Memory::new());
    let row = |file: &serde_json::Value| {
        format!(
            r#"{{"sessionId":"s","compactionCheckpoints":[{{"z":1.50,"preCompaction":{{"sessionFile":{file}}}}}]}}"#
        )
    };
    let absolute = serde_json::json!(source.path().join("before.jsonl"));
    write(source.path(), "before.jsonl", "{}\n");
    write(source.path(), "sessions.json", format!(r#"{{"agent:main:main":{}}}"#, row(&absolute)));

    run(&Files::at_store(source.path().join("sessions.json")).unwrap(), &target).unwrap();
    let rows = block_on(target.read_rows(ReadRows::all(&AgentId::default()))).unwrap();
    assert_eq!(rows[0].row().to_json(), row(&"before.jsonl".into()));
}

#[test]
fn a_row_whose_long_prompt_was_moved_to_a_file_is_recognised_on_a_second_run() {
    let (source, target, agent) = (Memory::new(), tempdir().unwrap(), AgentId::default());
    let row = format!(r#"{{"sessionId":"s","skillsSnapshot":{{"prompt":"{}"}}}}"#, "p".repeat(600));
    let changes =
        [RowChange::put(SessionKey::new("agent:main:main"), None, Row::parse(&row).unwrap())];
    block_on(source.swap_rows(SwapRows::new(&agent, &changes))).unwrap();

    run(&source, &files(&target)).unwrap();
    assert_eq!(block_on(files(&target).list(&agent)).unwrap()[0].size(), 600);
    assert_eq!(run(&source, &files(&target)).unwrap().rows_present(), 1);
}
