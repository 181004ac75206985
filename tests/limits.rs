//! What large inputs cost on the files backend. Each measurement is made in a process of its own,
//! in bytes read, bytes written and peak memory. Times are printed, never checked.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use futures_lite::future::block_on;
use serde_json::{Map, Value, json};
use turnkeep::session_store::Pass;
use turnkeep::{
    AgentId, Api, Block, Durability, EntryId, Error, Extractive, Files, ManualClock, Message,
    Model, Prompt, Request, SessionKey, Sessions, SessionsBuilder, Step, Tool, Turn, transcript,
};

#[path = "faults/child.rs"]
mod child;

const MB: u64 = 1_000_000;
const MAIN: &str = "agent:main:main";
const NOW_MS: u64 = 1_767_355_200_000;
const TIMESTAMP: &str = "2026-01-02T11:00:00.000Z";

#[derive(Clone, Copy, Debug)]
struct Cost {
    read: u64,
    written: u64,
    peak_memory: u64,
}

impl Cost {
    fn so_far() -> Self {
        let figure = |file, name: &str| -> u64 {
            let text = fs::read_to_string(file).unwrap();
            text.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
        };
        Self {
            read: figure("/proc/self/io", "rchar:"),
            written: figure("/proc/self/io", "wchar:"),
            peak_memory: figure("/proc/self/status", "VmHWM:") * 1024,
        }
    }
}

/// In a child, does the work and reports its cost. Says whether this is one.
fn work_as_child(work: impl AsyncFnOnce(&Path)) -> bool {
    let Some(place) = child::place() else { return false };
    block_on(work(&place));
    let Cost { read, written, peak_memory } = Cost::so_far();
    fs::write(place.join("cost"), json!([read, written, peak_memory]).to_string()).unwrap();
    true
}

/// The cost of this test's child, on the input that `prepare` writes.
fn measure(label: impl std::fmt::Display, prepare: impl FnOnce(&Path)) -> Cost {
    let place = child::new_place();
    fs::create_dir_all(sessions_folder(place.path())).unwrap();
    prepare(place.path());
    let started = Instant::now();
    let output = child::command(place.path()).output().unwrap();
    child::assert_passed(&output);
    let report = fs::read(place.path().join("cost")).unwrap();
    let [read, written, peak_memory] = serde_json::from_slice(&report).unwrap();
    let cost = Cost { read, written, peak_memory };
    println!("{label}: {cost:?} in {:.2?}", started.elapsed());
    print!("{}", String::from_utf8_lossy(&output.stderr));
    cost
}

/// Ten times the input may cost twelve times as much, since tables grow in steps.
fn assert_linear(size: usize, prepare: impl Fn(&Path, usize)) {
    let [small, large] = [size / 10, size].map(|size| measure(size, |place| prepare(place, size)));
    assert!(large.read <= 12 * small.read, "{small:?} {large:?}");
    assert!(large.written <= 12 * small.written, "{small:?} {large:?}");
    assert!(large.peak_memory <= 12 * small.peak_memory, "{small:?} {large:?}");
}

async fn timed<T>(step: &str, work: impl Future<Output = Result<T, Error>>) -> T {
    let started = Instant::now();
    let done = work.await.unwrap();
    eprintln!("  {step}: {:.2?}, {} MB", started.elapsed(), Cost::so_far().peak_memory / MB);
    done
}

fn sessions_folder(place: &Path) -> PathBuf {
    place.join("agents/main/sessions")
}

fn builder(place: &Path) -> SessionsBuilder {
    let clock = ManualClock::new(UNIX_EPOCH + Duration::from_millis(NOW_MS));
    let builder = Sessions::builder(Files::open(place).unwrap());
    builder.summarizer(Extractive).durability(Durability::Process).clock(clock)
}

fn request(api: Api, window: u64) -> Request {
    let tool = Tool::new("read", "Reads a file.", json!({"type": "object"}));
    Request::new(Model::new(api, "model", window)).with_tools([tool])
}

async fn prompt(turn: &mut Turn, request: &Request) -> Result<Prompt, Error> {
    loop {
        if let Step::Send(prompt) = turn.prepare(request).await? {
            return Ok(prompt);
        }
    }
}

async fn take_turn(sessions: &Sessions, key: &str) -> Result<(), Error> {
    let mut turn = sessions.begin_key(&SessionKey::new(key)).await?;
    turn.append(Message::user("Where were we?")).await?;
    prompt(&mut turn, &request(Api::OpenAiChat, 1_000_000)).await?;
    turn.append(Message::assistant("Here.")).await?;
    turn.finish().await.map(drop)
}

/// The rows of `s0`, `s1` and so on. The first is the main session's.
fn write_store(place: &Path, rows: usize) {
    let row = |index| {
        let key = if index == 0 { MAIN.to_owned() } else { format!("agent:main:hook:{index}") };
        (key, json!({"sessionId": format!("s{index}"), "updatedAt": NOW_MS - index as u64}))
    };
    let store = Value::Object((0..rows).map(row).collect::<Map<_, _>>());
    fs::write(sessions_folder(place).join("sessions.json"), format!("{store:#}")).unwrap();
}

/// The first message alone mentions a heron. Every 250th entry is a compaction.
fn write_transcript(place: &Path, session: usize, entries: usize, text_bytes: usize) {
    let file = File::create(sessions_folder(place).join(format!("s{session}.jsonl"))).unwrap();
    let mut file = BufWriter::new(file);
    let header = json!({"type": "session", "version": 3, "id": format!("s{session}"), "timestamp": TIMESTAMP, "cwd": "/"});
    writeln!(file, "{header}").unwrap();
    let filler = "the tide comes in. ".repeat(text_bytes / 19);
    for index in 0..entries {
        let parent =
            index.checked_sub(1).map_or("null".to_owned(), |parent| format!("\"{parent:08x}\""));
        let place = format!(r#""id":"{index:08x}","parentId":{parent},"timestamp":"{TIMESTAMP}""#);
        if index % 250 == 125 {
            let kept = format!(r#""firstKeptEntryId":"{:08x}""#, index - 21);
            writeln!(
                file,
                r#"{{"type":"compaction",{place},"summary":"Tides.",{kept},"tokensBefore":9}}"#
            )
        } else {
            let (role, text) =
                (["user", "assistant"][index % 2], if index == 0 { "a heron" } else { &filler });
            let message =
                format!(r#"{{"role":"{role}","content":[{{"type":"text","text":"{text}"}}]}}"#);
            writeln!(file, r#"{{"type":"message",{place},"message":{message}}}"#)
        }
        .unwrap();
    }
    file.flush().unwrap();
}

fn many_rows(rows: usize) {
    let is_child = work_as_child(async |place| {
        let (sessions, agent) = (builder(place).build().unwrap(), AgentId::default());
        let rows = timed("list", sessions.rows(&agent)).await.len();
        let label = |row: &mut turnkeep::Row| row.set("label", "home");
        timed("change a row", sessions.update_row(&SessionKey::new(MAIN), label)).await;
        timed("clean up", sessions.clean_up(&agent, &Pass::cleanup().enforcing())).await;
        timed("turn", take_turn(&sessions, MAIN)).await;
        assert_eq!(
            sessions.rows(&agent).await.unwrap().len(),
            rows.min(500 + 1),
            "and the main session"
        );
    });
    if !is_child {
        assert_linear(rows, |place, rows| {
            write_store(place, rows);
            (0..rows).step_by(10).for_each(|session| write_transcript(place, session, 2, 20));
        });
    }
}

#[test]
fn a_store_costs_no_more_than_its_rows() {
    many_rows(700);
}

#[test]
#[ignore = "slow in a debug build"]
fn a_store_of_50_000_rows_costs_no_more_than_its_rows() {
    many_rows(50_000);
}

/// Resumes, pages, searches and appends.
async fn use_long_transcript(place: &Path) {
    let (sessions, key) = (builder(place).build().unwrap(), SessionKey::new(MAIN));
    timed("turn", take_turn(&sessions, MAIN)).await;
    let reader = sessions.reader(&key).await.unwrap().unwrap();
    let mut page = timed("last page", reader.tail(50)).await;
    assert!(Cost::so_far().read < 4 * MB, "a turn and a page need only the end of the file");
    for _ in 0..10 {
        page = reader.page_before(page.older().unwrap(), 50).await.unwrap();
        assert_eq!(page.items().len(), 50);
    }
    let hits = timed("search", reader.search("heron", 5)).await;
    assert_eq!(hits[0].entry_id().as_str(), "00000000");
    assert!(timed("first entry", reader.entry(&EntryId::new("00000000"))).await.is_some());

    let mut turn = sessions.begin_key(&key).await.unwrap();
    assert!(!timed("repeated id", turn.append_once("00000000", Message::user("Again."))).await);
    for index in 0..20 {
        assert!(
            turn.append_once(format!("new-{index}").as_str(), Message::user("More."))
                .await
                .unwrap()
        );
    }
    timed("finish", turn.finish()).await;
}

fn many_entries(entries: usize) {
    if !work_as_child(use_long_transcript) {
        assert_linear(entries, |place, entries| {
            write_store(place, 1);
            write_transcript(place, 0, entries, 40);
        });
    }
}

#[test]
fn a_transcript_costs_no_more_than_its_entries() {
    many_entries(10_000);
}

#[test]
#[ignore = "slow in a debug build"]
fn a_transcript_of_a_million_entries_costs_no_more_than_its_entries() {
    many_entries(1_000_000);
}

#[test]
#[ignore = "writes 1 GB, and is slow in a debug build"]
fn a_transcript_of_1_gb_is_resumed_paged_searched_and_appended_to_in_64_mb() {
    if !work_as_child(use_long_transcript) {
        let cost = measure("1 GB", |place| {
            write_store(place, 1);
            write_transcript(place, 0, 400_000, 2_400);
            assert!(
                fs::metadata(sessions_folder(place).join("s0.jsonl")).unwrap().len() > 1000 * MB
            );
        });
        assert!(cost.peak_memory < 64 * MB, "{cost:?}");
    }
}

fn many_calls(calls: usize) {
    let is_child = work_as_child(async |place| {
        let calls: usize = fs::read_to_string(place.join("calls")).unwrap().parse().unwrap();
        let sessions = builder(place).build().unwrap();
        let mut turn = sessions.begin_key(&SessionKey::new(MAIN)).await.unwrap();
        turn.append(Message::user("Read them all.")).await.unwrap();
        let call =
            |index| Block::tool_call(&format!("call_{index}"), "read", json!({"page": index}));
        turn.append(Message::assistant_blocks((0..calls).map(call))).await.unwrap();
        // They come back in the opposite order, and every tenth never does.
        let answer = async {
            for index in (0..calls).rev().filter(|index| index % 10 != 0) {
                turn.append(Message::tool_result(&format!("call_{index}"), "read", "A page."))
                    .await?;
            }
            Ok(())
        };
        timed("results", answer).await;
        turn.append(Message::user("And?")).await.unwrap();
        for api in [Api::OpenAiChat, Api::AnthropicMessages] {
            let prompt = timed("prompt", prompt(&mut turn, &request(api, 10_000_000))).await;
            assert!(prompt.messages().len() > calls);
        }
        assert!(
            timed("compact", turn.compact(&request(Api::OpenAiChat, 128_000), None))
                .await
                .is_some()
        );
        timed("finish", turn.finish()).await;
    });
    if !is_child {
        assert_linear(calls, |place, calls| {
            fs::write(place.join("calls"), calls.to_string()).unwrap()
        });
    }
}

#[test]
fn a_message_costs_no_more_than_its_calls() {
    many_calls(1_000);
}

#[test]
#[ignore = "slow in a debug build"]
fn a_message_with_10_000_calls_costs_no_more_than_its_calls() {
    many_calls(10_000);
}

#[test]
fn idle_sessions_are_held_only_as_far_as_the_cache_allows() {
    let is_child = work_as_child(async |place| {
        let sessions = builder(place).cache_bytes(2 * MB).build().unwrap();
        for (key, _) in sessions.rows(&AgentId::default()).await.unwrap() {
            assert_eq!(sessions.begin_key(&key).await.unwrap().branch().items().len(), 20);
        }
    });
    if !is_child {
        let [few, many] = [20, 90].map(|count| {
            measure(count, |place| {
                write_store(place, count);
                (0..count).for_each(|session| write_transcript(place, session, 20, 10_000));
            })
        });
        assert!(many.read - few.read > 14 * MB);
        assert!(many.peak_memory < few.peak_memory + 4 * MB, "{few:?} {many:?}");
    }
}

/// Gives the reason for which `message` is refused, after checking that nothing was lost by it.
fn refusal_of(message: Message) -> transcript::Error {
    let place = child::new_place();
    let sessions = builder(place.path()).build().unwrap();
    let mut turn = block_on(sessions.begin_key(&SessionKey::new(MAIN))).unwrap();
    block_on(turn.append(Message::user("Before."))).unwrap();
    let refusal = block_on(turn.append(message)).unwrap_err();
    block_on(turn.append(Message::user("After."))).unwrap();
    let reader = block_on(sessions.reader(turn.key())).unwrap().unwrap();
    assert_eq!(block_on(reader.context()).unwrap().items().len(), 2);
    let Error::Transcript { cause, .. } = refusal else { panic!("{refusal}") };
    cause
}

#[test]
fn an_entry_nested_past_512_levels_is_refused() {
    let nested = (0..520).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    let refusal = refusal_of(Message::user("Deep.").with_field("extra", nested));
    assert_eq!(refusal, transcript::Error::EntryTooDeep);
}

#[test]
#[ignore = "slow in a debug build"]
fn an_entry_over_128_mib_is_refused() {
    let refusal = refusal_of(Message::user("x".repeat(128 << 20)));
    assert!(matches!(refusal, transcript::Error::EntryTooLong { .. }), "{refusal}");
}
