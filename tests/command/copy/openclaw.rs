//! `copy` from the SQLite state of OpenClaw 2026.9.

use std::fs;
use std::path::{Path, PathBuf};

use futures_lite::future::block_on;
use rusqlite::Connection;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use turnkeep::storage::Backend;
use turnkeep::{AgentId, Files, SessionKey, Sessions, Sqlite};
use turnkeep_testkit::skip;

use crate::desk::{Desk, said, transcript};

const DATABASE: &str = "old/agents/main/agent/openclaw-agent.sqlite";
const NEW: &str = "new/agents/main/sessions";

/// An agent's database with the columns that matter, which a test fills.
struct Agent(Connection);

impl Agent {
    fn at(desk: &Desk, path: &str) -> Self {
        desk.write(path, "");
        let agent = Self(Connection::open(desk.path(path)).unwrap());
        agent.sql(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA user_version = 23;
             CREATE TABLE schema_meta (meta_key, role, agent_id);
             INSERT INTO schema_meta VALUES ('primary', 'agent', 'main');
             CREATE TABLE auth_profile_store (secret);
             INSERT INTO auth_profile_store VALUES ('hunter2');
             CREATE TABLE session_nodes (entry_json, session_key, current_session_id, entry_valid, archived_at);
             CREATE TABLE session_windows (session_id PRIMARY KEY, session_key, previous_session_id, reason);
             CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd, event_utf8_bytes, PRIMARY KEY (session_id, seq));
             CREATE TABLE session_transcript_cold_archives (session_id, storage, archive_name, archive_bytes, archive_sha256, archive_blob);",
        );
        agent
    }

    fn sql(&self, statements: &str) {
        self.0.execute_batch(statements).unwrap();
    }

    /// Adds a row, and a transcript in which the user says `text`. Returns the transcript.
    fn session(&self, key: &str, id: &str, row: Value, text: &str) -> String {
        let insert = "INSERT INTO session_nodes VALUES (?1, ?2, ?3, 1, NULL)";
        self.0.execute(insert, (row.to_string(), key, id)).unwrap();
        self.window(key, id, text)
    }

    fn window(&self, key: &str, id: &str, text: &str) -> String {
        self.0
            .execute("INSERT INTO session_windows VALUES (?1, ?2, NULL, NULL)", (id, key))
            .unwrap();
        let lines =
            transcript(None, [said(&format!("{id}-a"), text), said(&format!("{id}-b"), "Bye.")]);
        let lines = lines.replace(r#""id":"test""#, &format!(r#""id":"{id}""#));
        for (line, seq) in lines.lines().zip(0..) {
            let packed = (line.len() > 1024).then(|| compress(line));
            let event = (id, seq, packed.is_none().then_some(line), packed, line.len() as i64);
            self.0
                .execute("INSERT INTO transcript_events VALUES (?1, ?2, ?3, ?4, ?5)", event)
                .unwrap();
        }
        lines
    }

    /// Moves all but a transcript's last line to a cold archive, of one frame a line. Returns it.
    fn freeze(&self, id: &str, lines: &str, storage: &str) -> Vec<u8> {
        let event =
            |(line, seq)| json!({ "kind": "event", "row": { "seq": seq, "event_json": line } });
        let others =
            [json!({ "kind": "header", "version": 1 }), json!({ "kind": "index", "row": 7 })];
        let archived = others.into_iter().chain(lines.lines().zip(0..2).map(event));
        let archive: Vec<_> = archived.flat_map(|line| compress(&format!("{line}\n"))).collect();
        let hash: String = Sha256::digest(&archive).iter().map(|it| format!("{it:02x}")).collect();
        let blob = (storage == "sqlite").then_some(&archive);
        let insert = "INSERT INTO session_transcript_cold_archives VALUES (?1, ?2, ?1 || '.zst', ?3, ?4, ?5)";
        self.0.execute(insert, (id, storage, archive.len() as i64, hash, blob)).unwrap();
        self.sql(&format!("DELETE FROM transcript_events WHERE session_id = '{id}' AND seq < 2"));
        archive
    }
}

fn compress(text: &str) -> Vec<u8> {
    compress_to_vec(text.as_bytes(), CompressionLevel::Fastest)
}

fn sessions(backend: impl Backend) -> Sessions {
    Sessions::builder(backend).build().unwrap()
}

fn imported(desk: &Desk) -> Sessions {
    sessions(Files::open(desk.path("new")).unwrap())
}

fn keys(sessions: &Sessions, agent: &str) -> Vec<String> {
    let rows = block_on(sessions.rows(&AgentId::new(agent))).unwrap();
    rows.iter().map(|(key, _)| key.to_string()).collect()
}

/// Every file and folder under a folder, with its size and the time of its last change.
fn listing(folder: &Path) -> Vec<(PathBuf, u64, std::time::SystemTime)> {
    let metadata = folder.metadata().unwrap();
    let mut found = vec![(folder.to_owned(), metadata.len(), metadata.modified().unwrap())];
    for entry in fs::read_dir(folder).into_iter().flatten() {
        found.extend(listing(&entry.unwrap().path()));
    }
    found.sort();
    found
}

fn holds(desk: &Desk, folder: &str, word: &str) -> bool {
    desk.files(folder).values().any(|bytes| String::from_utf8_lossy(bytes).contains(word))
}

#[test]
fn each_sample_session_gives_the_messages_that_openclaw_gives() {
    let Some(samples) = skip::unless_set("TURNKEEP_OPENCLAW_STATE") else { return };
    let (desk, samples) = (Desk::new(), Path::new(&samples));
    for agent in ["main", "work"] {
        let name = DATABASE.replace("main", agent);
        desk.write(&name, fs::read(samples.join(&name["old/".len()..])).unwrap());
    }
    let before = listing(&desk.path("old"));
    desk.run("copy old new").shows("Copied 8 sessions");
    desk.run("copy old new.sqlite").shows("Copied 8 sessions");
    assert_eq!(listing(&desk.path("old")), before);

    let expected: Value =
        serde_json::from_slice(&fs::read(samples.join("expected.json")).unwrap()).unwrap();
    for sessions in [imported(&desk), sessions(Sqlite::open(desk.path("new.sqlite")).unwrap())] {
        let row = |key: &str| block_on(sessions.row(&SessionKey::new(key))).unwrap().unwrap();
        let reader = |key: &str| block_on(sessions.reader(&SessionKey::new(key))).unwrap().unwrap();
        for (key, session) in expected.as_object().unwrap() {
            assert_eq!(row(key).session_id().unwrap().as_str(), session["sessionId"]);
            let context = block_on(reader(key).context()).unwrap();
            let messages: Vec<_> =
                context.items().iter().map(|item| json!(item.message())).collect();
            let expected = session["messages"].as_array().unwrap();
            assert_eq!(messages.len(), expected.len(), "{key}");
            for (message, expected) in messages.iter().zip(expected) {
                let text = text_of(message);
                assert_eq!(message["role"], expected["role"], "{key}");
                assert_eq!(text.chars().count(), expected["chars"], "{key}");
                assert!(text.starts_with(expected["starts"].as_str().unwrap()), "{key}");
            }
        }
        for (key, channel, to) in [
            ("agent:main:main", "telegram", "5550101"),
            ("agent:main:slack:group:readers", "slack", "readers"),
            ("agent:work:main", "slack", "u01"),
        ] {
            let delivery = row(key).delivery().unwrap();
            assert_eq!((delivery.channel(), delivery.to()), (channel, to));
        }
        // This was said two compactions ago, in a transcript that the row knows by its old name.
        assert!(!block_on(reader("agent:main:main").search("zanzibar", 1)).unwrap().is_empty());
    }
}

/// Returns a message's text as `expected.json` counts it.
fn text_of(message: &Value) -> String {
    let block = |block: &Value| match block["text"].as_str() {
        Some(text) => text.to_owned(),
        None => format!("<{}>", block["type"].as_str().unwrap()),
    };
    match message.get("summary").unwrap_or(&message["content"]) {
        Value::String(text) => text.clone(),
        blocks => blocks.as_array().unwrap().iter().map(block).collect(),
    }
}

#[test]
fn transcripts_come_back_byte_for_byte_and_rows_keep_their_address() {
    let desk = Desk::new();
    let agent = Agent::at(&desk, DATABASE);
    let delivery = json!({
        "kind": "external",
        "route": { "channel": "slack", "target": { "to": "crew" }, "thread": { "id": "17.5" } },
        "origin": { "provider": "slack" },
    });
    let flush = json!({ "kind": "succeeded", "compactionCount": 2 });
    let row = json!({ "chatType": "group", "delivery": delivery, "memoryFlush": flush, "mine": 1 });
    let long = agent.session("agent:main:crew", "long", row, &"Peas. ".repeat(200_000));
    let inside = agent.session("agent:main:inside", "inside", json!({}), "Beans.");
    let outside = agent.session("agent:main:outside", "outside", json!({}), "Leeks.");
    agent.freeze("inside", &inside, "sqlite");
    desk.write(
        "old/agents/main/sessions/cold/outside.zst",
        agent.freeze("outside", &outside, "file"),
    );
    agent.sql("INSERT INTO session_nodes VALUES ('{}', 'agent:main:silent', 'silent', 0, 5)");
    drop(agent);

    let before = listing(&desk.path("old"));
    desk.run("copy old new").shows("Copied 4 sessions and 3 files");
    for (id, lines) in [("long", &long), ("inside", &inside), ("outside", &outside)] {
        assert!(desk.read(&format!("{NEW}/{id}.jsonl")) == *lines, "{id}");
    }
    let row = |key| block_on(imported(&desk).row(&SessionKey::new(key))).unwrap().unwrap();
    let (crew, delivery) = (row("agent:main:crew"), row("agent:main:crew").delivery().unwrap());
    assert_eq!(
        (delivery.channel(), delivery.to(), delivery.thread()),
        ("slack", "crew", Some("17.5"))
    );
    assert_eq!((crew.channel(), crew.memory_flush_compaction_count()), (Some("slack"), Some(2)));
    assert_eq!((crew.get("mine"), row("agent:main:silent").get("archivedAt")), (Some(1), Some(5)));
    assert!(!holds(&desk, "new", "hunter2"));

    desk.write(format!("{NEW}/long.jsonl"), &long[..1_100_000]);
    desk.run("copy old new").shows("Already there: 4 sessions");
    assert!(desk.read(&format!("{NEW}/long.jsonl")) == long);
    assert_eq!(listing(&desk.path("old")), before);
}

#[test]
fn commits_that_are_still_in_the_wal_are_read_without_a_side_file() {
    let desk = Desk::new();
    let agent = Agent::at(&desk, "live.sqlite");
    let lines = agent.session("agent:main:main", "one", json!({}), "Peas.");
    for (folder, suffixes) in [("a?%#", &["", "-wal"][..]), ("b", &["", "-wal", "-shm"])] {
        for suffix in suffixes {
            let bytes = fs::read(desk.path(format!("live.sqlite{suffix}"))).unwrap();
            desk.write(DATABASE.replace("old", folder) + suffix, bytes);
        }
        let before = (listing(&desk.path(folder)), desk.files(folder));
        desk.run(&format!("copy {folder} new")).shows("1 session");
        assert_eq!(desk.read(&format!("{NEW}/one.jsonl")), lines);
        assert!((listing(&desk.path(folder)), desk.files(folder)) == before, "{folder}");
    }
}

#[test]
fn earlier_transcripts_can_be_found_and_erased_and_deleted_ones_stay_behind() {
    let (desk, key) = (Desk::new(), "agent:main:main");
    let agent = Agent::at(&desk, DATABASE);
    agent.session(key, "now", json!({}), "Peas.");
    agent.window(key, "compacted", "Leeks.");
    agent.window(key, "ended", "Zanzibar.");
    agent.window("agent:main:gone", "anchored", "Beans.");
    agent.sql(
        "UPDATE session_windows SET previous_session_id = 'compacted', reason = 'compaction' WHERE session_id = 'now';
         UPDATE session_windows SET previous_session_id = 'ended', reason = 'reset' WHERE session_id = 'compacted';
         INSERT INTO session_nodes VALUES ('{}', 'agent:main:gone', 'anchored', -1, NULL)",
    );
    drop(agent);
    let archive = "x.jsonl.reset.2026-06-01T00-00-00.000Z";
    desk.write(format!("old/agents/main/sessions/{archive}"), "kept\n");
    for name in ["now.jsonl", "y.jsonl.deleted.2026-06-01T00-00-00.000Z.zst", "auth.json"] {
        desk.write(format!("old/agents/main/sessions/{name}"), "hunter2");
    }

    desk.run("copy old new").shows("Copied 1 session");
    assert!(desk.path(NEW).join(archive).exists() && !holds(&desk, "new", "hunter2"));
    let (sessions, key) = (imported(&desk), SessionKey::new(key));
    let reader = block_on(sessions.reader(&key)).unwrap().unwrap();
    let hits = |reader: &turnkeep::Reader, word| block_on(reader.search(word, 9)).unwrap().len();
    assert_eq!([hits(&reader, "leeks"), hits(&reader, "zanzibar")], [1, 0]);
    assert_eq!(hits(&block_on(reader.with_earlier_sessions()).unwrap(), "zanzibar"), 1);

    block_on(sessions.erase(&key)).unwrap();
    assert_eq!(
        ["Leeks", "Zanzibar", "Beans"].map(|it| holds(&desk, "new", it)),
        [false, false, true]
    );
    block_on(sessions.erase(&SessionKey::new("agent:main:gone"))).unwrap();
    assert!(!holds(&desk, "new", "Beans"));
}

#[test]
fn a_session_that_cannot_be_imported_is_named_and_the_rest_are_copied() {
    let desk = Desk::new();
    let agent = Agent::at(&desk, DATABASE);
    let event = "UPDATE transcript_events SET";
    let archive = "UPDATE session_transcript_cold_archives SET";
    let faults = [
        (
            "cut",
            format!("{event} event_zstd = substr(event_zstd, 1, 20)"),
            "cannot be decompressed",
        ),
        (
            "sum",
            format!(
                "{event} event_zstd = unhex(hex(substr(event_zstd, 1, length(event_zstd) - 4)) || '00000000')"
            ),
            "checksum",
        ),
        ("size", format!("{event} event_utf8_bytes = 9"), "size on record"),
        ("garbled", format!("{event} event_json = '{{'"), "not a JSON object"),
        ("headless", format!("{event} event_json = '{{}}'"), "no header"),
        (
            "newer",
            format!(r#"{event} event_json = replace(event_json, '"version":3', '"version":5')"#),
            "version 5",
        ),
        ("cold-hash", format!("{archive} archive_sha256 = 'abc'"), "SHA-256"),
        ("cold-missing", format!("{archive} storage = 'file'"), "cold-missing.zst"),
        ("cold-astray", format!("{archive} storage = 'file', archive_name = '../x'"), "leads out"),
        ("../id", format!("{event} seq = seq"), "file's name"),
    ];
    for (id, damage, _) in &faults {
        let lines =
            agent.session(&format!("agent:main:{id}"), id, json!({}), &"Lost. ".repeat(300));
        if id.starts_with("cold") {
            agent.freeze(id, &lines, "sqlite");
        }
        agent.sql(&format!("{damage} WHERE session_id = '{id}'"));
    }
    agent.session("agent:main:odd", "odd", json!([]), "Lost.");
    agent.session("agent:main:main", "whole", json!({}), "Peas.");
    drop(agent);

    let run = desk.run("copy old new");
    run.fails_with("agent:main:odd: its row is not a JSON object, and 10 more");
    for (id, _, reason) in faults {
        let names =
            |line: &str| line.contains(&format!("agent:main:{id} ")) && line.contains(reason);
        assert!(run.stdout.lines().any(names), "{id}: {}", run.stdout);
    }
    assert_eq!(keys(&imported(&desk), "main"), ["agent:main:main"]);
    assert!(!holds(&desk, "new", "Lost."));
}

#[test]
fn a_database_that_cannot_be_imported_is_named_before_anything_is_written() {
    for (change, reason) in [
        ("PRAGMA user_version = 24", "schema version 24"),
        ("PRAGMA user_version = 9", "schema version 9"),
        ("UPDATE schema_meta SET role = 'global'", "its role is \"global\""),
        ("DROP TABLE session_nodes", "session_nodes"),
        ("PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = 'CREATE junk'", "malformed"),
    ] {
        let desk = Desk::new();
        Agent::at(&desk, DATABASE).session("agent:main:main", "one", json!({}), "Peas.");
        Agent::at(&desk, &DATABASE.replace("main", "work")).sql(change);
        desk.run("copy old new").fails_with(reason).fails_with("work");
        assert!(!desk.path("new").exists());
    }
}

#[test]
fn a_file_that_was_cut_short_is_never_taken_for_one_without_sessions() {
    let desk = Desk::new();
    Agent::at(&desk, DATABASE).session("agent:main:main", "one", json!({}), "Peas.");
    let whole = fs::read(desk.path(DATABASE)).unwrap();
    for (len, wal) in [(whole.len() - 4096, ""), (50, ""), (0, ""), (0, "commits")] {
        desk.write(DATABASE, &whole[..len]);
        desk.write(format!("{DATABASE}-wal"), wal);
        let before = listing(&desk.path("old"));
        desk.run("copy old new").fails_with("cannot import").fails_with("openclaw-agent.sqlite");
        assert_eq!(listing(&desk.path("old")), before);
    }
}

#[test]
fn databases_are_found_wherever_the_config_and_the_version_leave_them() {
    let desk = Desk::new();
    let shared = Agent::at(&desk, "elsewhere/all.sqlite");
    shared.session("global", "a", json!({}), "Peas.");
    shared.session("agent:sales:main", "b", json!({}), "Beans.");
    let moved = Agent::at(&desk, "moved/openclaw-agent.sqlite");
    moved.session("agent:work:main", "c", json!({}), "Leeks.");
    moved.sql(
        "PRAGMA user_version = 14; DROP TABLE session_transcript_cold_archives;
         ALTER TABLE transcript_events DROP event_zstd",
    );
    let early = Agent::at(&desk, &DATABASE.replace("main", "early"));
    early.sql("PRAGMA user_version = 2; DROP TABLE session_nodes");
    drop((shared, moved, early));
    desk.write(
        "old/agents/early/sessions/sessions.json",
        r#"{"agent:early:main":{"sessionId":"d"}}"#,
    );
    desk.write(
        "old/openclaw.json",
        "{ session: { store: '~/elsewhere/all.json' }, agents: { entries: { work: { agentDir: '~/moved' } } } }",
    );

    desk.run("copy old new").shows("Copied 4 sessions and 3 files");
    let found =
        ["early", "main", "sales", "work"].map(|agent| keys(&imported(&desk), agent).concat());
    assert_eq!(found, ["agent:early:main", "global", "agent:sales:main", "agent:work:main"]);

    desk.run("copy elsewhere/all.sqlite one").shows("Copied 2 sessions");
    let before = listing(&desk.path("elsewhere"));
    desk.run("copy one elsewhere/all.sqlite").fails_with("OpenClaw's own database");
    assert_eq!(listing(&desk.path("elsewhere")), before);
}
