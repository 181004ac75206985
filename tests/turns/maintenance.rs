use std::fs;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use futures_lite::future::poll_once;
use parking_lot::Mutex;
use serde_json::json;
use turnkeep::context::{
    AssembleCall, Assembly, CompactCall, CompactOutcome, ContextEngine, EndedSubagent,
    EngineFuture, EngineInfo, IngestCall, SubagentEnd,
};
use turnkeep::session_store::{Pass, RowReason};
use turnkeep::{AgentId, Files, Inbound, Message, SessionKey, Start, Subagent};

use crate::folder::*;
use crate::harness::*;

fn per_peer(maintenance: &str) -> Host {
    Host::new(&format!("{{session: {{dmScope: 'per-peer', maintenance: {maintenance}}}}}"))
}

fn peer(name: &str) -> Inbound {
    Inbound::direct("irc", name).with_authorized(true)
}

/// Files get the system's time, which is not the host's.
fn age_all_files(host: &Host) {
    for name in host.files() {
        let file = fs::File::options().write(true).open(host.folder().join(name)).unwrap();
        file.set_modified(UNIX_EPOCH).unwrap();
    }
}

#[test]
fn a_turn_removes_old_rows_but_not_groups_or_what_is_in_use() {
    let host = per_peer("{pruneAfter: 30, resetArchiveRetention: 30}");
    for chat in [peer("old"), peer("busy"), peer("spared"), Inbound::group("irc", "crew")] {
        host.say_as(&chat, "Hello");
    }
    let _in_another_process = block_on(host.replica().begin(&peer("busy"))).unwrap();
    host.sessions.set_spared(&SessionKey::new("direct:spared"), true);
    host.clock.advance(31 * DAY);
    let (_, report) = host.say_as(&peer("new"), "Hello");

    assert_eq!(
        stored_keys(&host),
        ["direct:busy", "direct:spared", "irc:group:crew", "direct:new"]
    );
    assert_eq!(report.maintenance()[0].plan().rows_removed(RowReason::Age), 1);
    assert_eq!(count_files(&host, ".deleted."), 1);

    host.clock.advance(31 * DAY);
    host.say_as(&peer("new"), "Hello");
    assert_eq!(count_files(&host, ".deleted."), 0);
}

#[test]
fn a_full_store_is_cut_back_in_a_batch_by_the_turn_that_fills_it() {
    let host = per_peer("{maxEntries: 50}");
    let old = (0..73).map(|number| {
        format!(r#""agent:main:hook:{number}": {{"updatedAt": 178152000{number:04}}}"#)
    });
    write_store(&host, format!("{{{}}}", old.collect::<Vec<_>>().join(",")));

    host.say_as(&peer("first"), "Hello");
    assert_eq!(stored_keys(&host).len(), 74);
    host.say_as(&peer("second"), "Hello");
    assert_eq!((stored_keys(&host).len(), stored_keys(&host)[0].as_str()), (50, "hook:25"));
}

#[test]
fn warn_reports_what_only_an_enforced_cleanup_removes() {
    let host = per_peer("{mode: 'warn', maxEntries: 1}");
    host.say_as(&peer("old"), "Hello");
    let (_, report) = host.say_as(&peer("new"), "Hello");
    let warning = &report.maintenance()[0];
    assert_eq!((warning.is_applied(), warning.plan().rows().len()), (false, 1));
    assert_eq!(stored_keys(&host).len(), 2);

    block_on(host.sessions.clean_up(&AgentId::default(), &Pass::cleanup().enforcing())).unwrap();
    assert_eq!(stored_keys(&host), ["direct:new"]);
}

#[test]
fn a_dry_run_changes_nothing_and_lists_exactly_what_the_real_run_removes() {
    let (host, agent) =
        (per_peer("{pruneAfter: 30, resetArchiveRetention: 30}"), AgentId::default());
    host.say_as(&Inbound::group("irc", "crew"), "Hello");
    host.say_as(&peer("old"), "Hello");
    host.say_as(&peer("old"), "/new Again");
    let temp = "sessions.json.6c5a691b-41a5-4437-ab62-eb951e161caf.tmp";
    for stray in ["orphan.jsonl", temp, "notes.txt"] {
        fs::write(host.folder().join(stray), "{}").unwrap();
    }
    age_all_files(&host);
    host.clock.advance(31 * DAY);
    let before = (host.files(), fs::read(store_path(&host)).unwrap());

    let planned = block_on(host.sessions.plan_clean_up(&agent, &Pass::cleanup())).unwrap();
    assert_eq!((host.files(), fs::read(store_path(&host)).unwrap()), before);
    let done = block_on(host.sessions.clean_up(&agent, &Pass::cleanup())).unwrap();
    assert_eq!(planned.plan(), done.plan());

    let (mut gone, after) = (before.0, host.files());
    gone.retain(|name| !after.contains(name));
    let listed: Vec<_> = planned.plan().files().iter().map(|file| file.name()).collect();
    assert_eq!((gone.len(), stored_keys(&host).len()), (4, 1));
    assert_eq!(gone, listed);
}

#[test]
fn the_disk_budget_takes_archives_before_sessions_and_never_the_active_one() {
    let host = per_peer("{maxDiskBytes: '50kb', highWaterBytes: '50kb'}");
    let say = |name, text: &str| {
        host.clock.advance(MINUTE);
        host.say_as(&peer(name), text);
    };
    say("old", &prose(0, 4500));
    say("old", &format!("/new {}", prose(1, 4500)));
    assert_eq!(count_files(&host, ".reset."), 1);
    say("new", &prose(2, 4500));
    assert_eq!((count_files(&host, ".reset."), stored_keys(&host).len()), (0, 2));
    say("new", &prose(3, 15_000));
    assert_eq!((stored_keys(&host), host.files().len()), (vec!["direct:new".to_owned()], 1));
}

#[test]
fn the_transcripts_that_successors_replaced_live_and_go_with_their_row() {
    let host = Host::new(
        "{session: {maintenance: {pruneAfter: 30}},
          agents: {defaults: {compaction: {truncateAfterCompaction: true}}}}",
    )
    .window(4096);
    (0..20).for_each(|number| drop(host.say(&prose(number, 300))));
    age_all_files(&host);
    let cleanup = block_on(host.sessions.clean_up(&AgentId::default(), &Pass::cleanup())).unwrap();
    assert!(cleanup.plan().is_empty());

    let transcripts = host.files().len();
    host.clock.advance(31 * DAY);
    host.say_as(&Inbound::group("irc", "crew"), "Hello");
    assert!(transcripts > 2);
    assert_eq!(count_files(&host, ".deleted."), transcripts);
}

#[test]
fn agents_that_share_a_folder_leave_each_others_transcripts_alone() {
    let mut host = Host::new("{}");
    let template = host.folder().join("{agentId}.json").display().to_string();
    host.restart_on(
        Files::open(host.state.path()).unwrap().with_store_template(&template, None).unwrap(),
    );
    host.say("Hello");
    let (_, other) = host.say_as(&sender().with_agent(AgentId::new("ops")), "Mine");
    age_all_files(&host);

    block_on(host.sessions.clean_up(&AgentId::default(), &Pass::cleanup())).unwrap();
    assert!(block_on(host.sessions.delete_agent(&AgentId::default())).is_err());
    assert_eq!(host.history(other.key()), ["Mine", "Noted."]);
}

#[test]
fn erasing_waits_for_the_turn_and_then_leaves_no_trace_of_that_conversation() {
    let host = per_peer("{}");
    let (_, kept) = host.say_as(&peer("kept"), "Hello");
    host.say_as(&peer("gone"), "Hello");
    let (_, report) = host.say_as(&peer("gone"), "/new Again");
    fs::write(report.transcript().replace(".jsonl", ".trajectory.jsonl"), "{}").unwrap();

    let mut turn = block_on(host.sessions.begin(&peer("gone"))).unwrap();
    let mut erase = Box::pin(host.sessions.erase(report.key()));
    assert!(block_on(poll_once(&mut erase)).is_none());
    block_on(turn.append(Message::user("One more"))).unwrap();
    block_on(turn.finish()).unwrap();
    block_on(erase).unwrap();

    assert_eq!(host.files(), [format!("{}.jsonl", kept.session_id())]);
    assert_eq!(host.say_as(&peer("gone"), "Hello").1.started(), Start::New);
}

#[test]
fn deleting_an_agent_removes_its_groups_too_and_leaves_other_agents() {
    let (host, other) = (Host::new("{}"), AgentId::new("ops"));
    host.say_as(&Inbound::group("irc", "crew"), "Hello");
    host.say("Hello");
    host.say("/new Again");
    host.say_as(&sender().with_agent(other.clone()), "Hello");
    block_on(host.sessions.delete_agent(&AgentId::default())).unwrap();

    assert_eq!(host.files(), [""; 0]);
    assert_eq!(block_on(host.sessions.agents()).unwrap(), [other]);
}

/// An engine that notes which subagents have ended.
#[derive(Clone, Default)]
struct Endings(Arc<Mutex<Vec<(String, SubagentEnd)>>>);

impl ContextEngine for Endings {
    fn info(&self) -> EngineInfo {
        EngineInfo::new("endings", "Endings")
    }

    fn ingest<'a>(&'a self, _: IngestCall<'a>) -> EngineFuture<'a, bool> {
        Box::pin(async { Ok(false) })
    }

    fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly> {
        Box::pin(async { Ok(Assembly::new(call.into_items())) })
    }

    fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome> {
        call.delegate()
    }

    fn on_subagent_ended<'a>(&'a self, ended: EndedSubagent<'a>) -> Option<EngineFuture<'a, ()>> {
        self.0.lock().push((ended.child_key().to_owned(), ended.reason()));
        None
    }
}

#[test]
fn the_engine_hears_of_subagents_that_are_erased_or_swept_away() {
    let (host, endings) = (Host::new("{}"), Endings::default());
    let engine = endings.clone();
    host.sessions
        .engines()
        .register("endings", "test", move |_| Ok(Box::new(engine.clone())))
        .unwrap();
    host.sessions.engines().select("endings");
    let mut parent = host.begin();
    let [erased, swept] = [(); 2].map(|()| {
        let child = block_on(parent.spawn(Subagent::isolated())).unwrap();
        block_on(child.finish()).unwrap().key().clone()
    });

    block_on(host.sessions.erase(&erased)).unwrap();
    host.clock.advance(31 * DAY);
    block_on(host.sessions.plan_clean_up(&AgentId::default(), &Pass::cleanup())).unwrap();
    block_on(parent.finish()).unwrap();
    let expected =
        [(erased.to_string(), SubagentEnd::Deleted), (swept.to_string(), SubagentEnd::Swept)];
    assert_eq!(*endings.0.lock(), expected);
}

#[test]
fn the_transcript_of_a_displaced_row_stays_until_the_conversation_is_erased() {
    let row = |id: &str, age: u64| json!({"sessionId": id, "updatedAt": 1_781_524_000_000 - age});
    for (store, displaced) in [
        (json!({"agent:main:main": row("my chat", 0)}), "my chat.jsonl"),
        (json!({"agent:main:main": {"sessionId": "..", "sessionFile": "old.jsonl"}}), "old.jsonl"),
        (json!({"Agent:Main:Main": row("old", 9), "agent:main:main": row("s1", 0)}), "old.jsonl"),
        (json!({"Agent:Main:Main": row("s1", 0), "agent:main:main": row("old", 9)}), "old.jsonl"),
    ] {
        let host = Host::new("{session: {dmScope: 'main'}}");
        write_store(&host, &store);
        fs::write(host.folder().join(displaced), format!("{HEADER}\n")).unwrap();
        let survives_a_cleanup = || {
            let file = fs::File::options().write(true).open(host.folder().join(displaced));
            file.unwrap().set_modified(UNIX_EPOCH).unwrap();
            block_on(host.sessions.clean_up(&AgentId::default(), &Pass::cleanup())).unwrap();
            assert_eq!(count_files(&host, displaced), 1, "{store}");
        };
        survives_a_cleanup();
        host.say("Hello");
        survives_a_cleanup();
        block_on(host.sessions.reset(&SessionKey::new("main"))).unwrap();
        survives_a_cleanup();

        block_on(host.sessions.erase(&SessionKey::new("main"))).unwrap();
        assert_eq!(count_files(&host, ".jsonl"), 0, "{store}");
    }
}

#[test]
fn a_displaced_transcript_outlasts_a_cron_run_and_is_archived_with_the_row() {
    let row = |id: &str, age: u64| json!({"sessionId": id, "updatedAt": 1_781_524_000_000 - age});
    for (store, displaced) in [
        (json!({"agent:main:cron:water": row("my job", 0)}), "my job.jsonl"),
        (
            json!({"Agent:Main:Cron:Water": row("old", 9), "agent:main:cron:water": row("s1", 0)}),
            "old.jsonl",
        ),
    ] {
        let (host, agent) = (Host::new("{}"), AgentId::default());
        write_store(&host, &store);
        fs::write(host.folder().join(displaced), format!("{HEADER}\n")).unwrap();
        block_on(block_on(host.sessions.begin_cron_run(&agent, "water")).unwrap().finish())
            .unwrap();
        age_all_files(&host);
        block_on(host.sessions.clean_up(&agent, &Pass::cleanup())).unwrap();
        assert!(host.folder().join(displaced).exists(), "{store}");

        host.clock.advance(31 * DAY);
        block_on(host.sessions.clean_up(&agent, &Pass::cleanup())).unwrap();
        assert_eq!(count_files(&host, &format!("{displaced}.deleted.")), 1, "{store}");
    }
}

#[test]
fn an_erase_finds_the_archives_of_a_displaced_row() {
    let host = Host::new("{session: {dmScope: 'main'}}");
    let older =
        json!({"sessionId": "old", "updatedAt": 1, "usageFamilySessionIds": ["first", "old"]});
    let newer = json!({"sessionId": "s1", "updatedAt": 1_781_524_000_000_u64});
    write_store(&host, json!({"Agent:Main:Main": older, "agent:main:main": newer}));
    fs::write(host.folder().join("first.jsonl.reset.2026-06-15T11-00-00.000Z"), HEADER).unwrap();
    host.say("Hello");
    assert_eq!(count_files(&host, ".reset."), 1);
    block_on(host.sessions.erase(&SessionKey::new("main"))).unwrap();
    assert_eq!(count_files(&host, ".jsonl"), 0);
}

#[test]
fn a_turn_reports_a_file_that_its_maintenance_could_not_archive() {
    let host = per_peer("{pruneAfter: 30}");
    let leaves_no_room_for_a_stamp = format!("{}.jsonl", "m".repeat(230));
    let row = json!({"sessionId": "m", "sessionFile": leaves_no_room_for_a_stamp, "updatedAt": 1_770_000_000_000_u64});
    write_store(&host, json!({"agent:main:old": row}).to_string());
    fs::write(host.folder().join(&leaves_no_room_for_a_stamp), "{}\n").unwrap();

    let (_, report) = host.say_as(&peer("new"), "Hello");
    let [setback] = report.setbacks() else { panic!("{:?}", report.setbacks()) };
    assert!(setback.to_string().contains(&leaves_no_room_for_a_stamp), "{setback}");
    assert_eq!(stored_keys(&host), ["direct:new"]);
}
