//! An erase leaves neither a conversation's text nor its address, or says what is left.

use std::fs;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use turnkeep::context::{
    AssembleCall, Assembly, CompactCall, CompactOutcome, ContextEngine, EngineError, EngineFuture,
    EngineInfo, EraseCall, IngestCall,
};
use turnkeep::{
    AgentId, Clock, Config, Error, Files, Inbound, Message, SessionKey, Subagent, storage,
};

use crate::folder::*;
use crate::harness::*;

const TEMPORARY: &str = "sessions.json.6c5a691b-41a5-4437-ab62-eb951e161caf.tmp";

fn bystander() -> Inbound {
    Inbound::direct("telegram", "2002")
}

fn assert_erased(host: &Host, key: &SessionKey) {
    block_on(host.sessions.erase(key)).unwrap();
    assert_eq!([files_with(host, "secret"), files_with(host, "5550101")], [[""; 0]; 2]);
}

/// The sender's chat, with every kind of conversation that can come from it.
fn family(config: &str) -> Host {
    let host = Host::new(config);
    host.say_as(&bystander(), "Unrelated");
    host.say_as(&bystander().with_thread("7"), "Unrelated thread");
    host.say(&format!("secret {}", prose(0, 400)));
    host.say_as(&sender().with_thread("7"), "A side question");
    host.say_as(&sender().with_thread("7"), "/new The fork is an archive now");
    host.say_as(&sender().with_thread("8"), "/new secret with no fork");
    host.say_as(&Inbound::group("slack", "garden").with_parent(sender_key()), "Adopted");

    let mut parent = host.begin();
    let mut child = block_on(parent.spawn(Subagent::forked())).unwrap();
    let mut grandchild = block_on(child.spawn(Subagent::isolated())).unwrap();
    block_on(grandchild.append(Message::user("secret task"))).unwrap();
    block_on(parent.compact(&host.request, None)).unwrap().unwrap();
    let checkpoint = parent.row().checkpoints()[0].id().to_owned();
    [grandchild, child, parent].into_iter().for_each(|turn| drop(block_on(turn.finish()).unwrap()));
    block_on(host.sessions.branch_checkpoint(&sender_key(), &checkpoint, &SessionKey::new("copy")))
        .unwrap();
    host
}

fn assert_only_the_bystander_is_left(host: &Host) {
    assert_erased(host, &sender_key());
    assert_eq!(files_with(host, "Unrelated").len(), 2);
    assert!(stored_keys(host).iter().all(|key| key.contains("2002") || key.contains("lobby")));
}

#[test]
fn an_erase_takes_threads_subagents_and_branches() {
    assert_only_the_bystander_is_left(&family("{}"));
}

#[test]
fn an_erase_takes_the_forks_that_format_0_1_stored() {
    let host = family("{}");
    as_released(&host);
    edit_store(&host, |store| store["agent:main:copy"]["parentSessionKey"] = json!(sender_key()));
    assert_only_the_bystander_is_left(&host);
}

#[test]
fn an_erase_takes_what_maintenance_has_archived() {
    for is_released in [false, true] {
        let host = family("{session: {maintenance: {pruneAfter: '30d'}}}");
        if is_released {
            as_released(&host);
        }
        host.wait(31 * DAY);
        assert!(block_on(host.sessions.row(&sender_key())).unwrap().is_none());
        assert_only_the_bystander_is_left(&host);
    }
}

#[test]
fn an_erase_takes_a_transcript_whose_row_was_deleted_by_hand() {
    let host = family("{}");
    edit_store(&host, |store| store.as_object_mut().unwrap().retain(|key, _| key.contains("2002")));
    assert_only_the_bystander_is_left(&host);
}

#[test]
fn erasing_a_thread_leaves_the_chat_around_it() {
    let host = Host::new("{}");
    host.say("Hello");
    let (_, thread) = host.say_as(&sender().with_thread("7"), "secret");
    block_on(host.sessions.erase(thread.key())).unwrap();
    assert_eq!((files_with(&host, "secret").len(), host.history(&sender_key()).len()), (0, 2));
}

#[test]
fn erasing_one_sender_leaves_the_thread_of_another_whose_id_differs_by_case() {
    for is_released in [false, true] {
        let host = Host::new("{}");
        let (_, first) = host.say_as(&Inbound::direct("irc", "Bob"), "secret");
        host.say_as(&Inbound::direct("irc", "bob"), "Mine");
        let (_, thread) = host.say_as(&Inbound::direct("irc", "bob").with_thread("1"), "Mine too");
        if is_released {
            as_released(&host);
        }
        assert_erased(&host, first.key());
        assert_eq!(host.history(thread.key()).len(), 4);
    }
}

#[test]
fn erasing_a_cron_job_takes_the_archives_of_its_older_runs() {
    let (host, agent) = (Host::new("{}"), AgentId::default());
    let job = SessionKey::cron(&agent, "report:5550101");
    host.say_under(&job, "secret, outside any run");
    as_released(&host);
    for _ in 0..3 {
        let mut turn = block_on(host.sessions.begin_cron_run(&agent, "report:5550101")).unwrap();
        block_on(turn.append(Message::user("secret"))).unwrap();
        block_on(turn.finish()).unwrap();
        host.wait(2 * DAY);
    }
    assert_eq!(count_files(&host, ".deleted."), 3);
    assert_erased(&host, &job);
}

#[test]
fn an_erase_reaches_archives_in_a_subfolder_and_leaves_the_files_beside_them() {
    for evicts in [false, true] {
        let host = Host::new("{session: {maintenance: {pruneAfter: '30d'}}}");
        fs::create_dir_all(host.folder().join("old/2025")).unwrap();
        fs::write(host.folder().join("old/2025/notes.jsonl"), "{}").unwrap();
        write_store(
            &host,
            json!({sender_key().as_str(): {"sessionId": "s1", "sessionFile": "old/2025/chat.jsonl"}}),
        );
        host.say("secret");
        as_released(&host);
        host.say("/new secret again");
        host.wait(if evicts { 31 * DAY } else { MINUTE });
        assert_eq!(files_with(&host, "old/2025/chat.jsonl.reset.").len(), 1);
        assert_erased(&host, &sender_key());
        assert!(host.folder().join("old/2025/notes.jsonl").exists());
    }
}

#[test]
fn an_erase_cuts_the_row_out_of_backups_whole_or_damaged_and_removes_drafts() {
    let host = Host::new("{}");
    host.say_as(&bystander(), "Hello");
    let (_, report) = host.say("secret");
    host.say_as(&Inbound::direct("telegram", "3003"), "Hello");
    let store = fs::read_to_string(store_path(&host)).unwrap();
    let without_its_key = store.replace(&format!("\"{}\": {{", sender_key()), "\0\0");
    for (name, text) in [
        ("sessions.json.bak", &*store),
        ("sessions.json.bak.1781524000", &without_its_key),
        (TEMPORARY, &store[..store.len() - 9]),
        (&TEMPORARY.replace("6c5a", "0000"), &fs::read_to_string(report.transcript()).unwrap()),
        ("sessions.json", &store[..store.len() - 9]),
    ] {
        fs::write(host.folder().join(name), text).unwrap();
    }
    let files = Files::open(host.state.path()).unwrap();
    block_on(files.salvage_store(&AgentId::default(), host.clock.now())).unwrap().unwrap();

    assert_erased(&host, &sender_key());
    let backups_with =
        |peer| files_with(&host, peer).iter().filter(|name| name.contains(".bak")).count();
    assert_eq!([backups_with("telegram:2002"), backups_with("telegram:3003")], [3, 3]);
}

#[test]
fn a_transcript_that_another_row_uses_is_named_and_goes_once_that_row_has() {
    let host = Host::new("{}");
    let (_, report) = host.say("secret");
    edit_store(&host, |store| {
        store["agent:main:other"] = json!({"sessionId": "s2", "sessionFile": report.transcript()})
    });
    let error = block_on(host.sessions.erase(&sender_key())).unwrap_err();
    assert!(matches!(error, Error::Storage(storage::Error::NotErased { .. })), "{error}");
    assert!(error.to_string().contains(report.session_id().as_str()), "{error}");

    block_on(host.sessions.reset(&SessionKey::new("other"))).unwrap();
    assert_erased(&host, &sender_key());
}

#[test]
fn an_erase_reaches_a_subagent_in_another_agents_store() {
    for days in [0, 31] {
        let host = Host::new("{}");
        host.say("secret");
        let child = SessionKey::subagent(&AgentId::new("ops"), "1");
        host.say_under(&child, "secret task");
        block_on(host.sessions.update_row(&child, |row| row.set("spawnedBy", sender_key())))
            .unwrap();
        host.clock.advance(days * DAY);
        host.say_as(&bystander().with_agent(AgentId::new("ops")), "Hello");
        assert_erased(&host, &sender_key());
    }
}

#[test]
fn an_erase_by_a_routed_key_takes_that_senders_threads_and_archives_and_no_namesakes() {
    let general = |account| Inbound::channel("slack", "general").with_account(account);
    for (other, erased) in [
        (general("b"), general("a")),
        (Inbound::direct("irc", "Bob"), Inbound::direct("irc", "bob")),
    ] {
        for has_chats in [false, true] {
            let host = Host::new("{session: {maintenance: {pruneAfter: '30d'}}}");
            for (chat, text) in [(&other, "Mine"), (&erased, "secret")] {
                host.say_as(&chat.clone().with_thread("1"), text);
                has_chats.then(|| host.say_as(chat, text));
            }
            host.wait(31 * DAY);
            host.wait(MINUTE);
            assert_erased(&host, &block_on(host.sessions.route(&erased)).unwrap());
            assert_eq!(files_with(&host, "Mine").len(), 1 + usize::from(has_chats));
        }
    }
}

#[test]
fn an_erase_finds_the_main_session_of_an_owner_whose_row_has_gone() {
    let mut host = Host::new("{session: {dmScope: 'main'}}");
    host.say("secret");
    as_released(&host);
    host.reconfigure(Config::parse("{session: {maintenance: {pruneAfter: '30d'}}}").unwrap());
    host.say_as(&sender().with_thread("7"), "A side question");
    host.wait(31 * DAY);
    assert_erased(&host, &block_on(host.sessions.route(&sender())).unwrap());
}

#[test]
fn erasing_the_only_thread_of_a_chat_without_a_row_leaves_no_address() {
    let host = Host::new("{}");
    let (_, thread) = host.say_as(&sender().with_thread("7"), "secret");
    assert_erased(&host, thread.key());
}

#[test]
fn a_topic_outlasts_the_limits_and_is_erased_with_its_chat() {
    let host = Host::new("{session: {maintenance: {pruneAfter: '30d'}}}");
    let (_, topic) = host.say_as(&sender().with_topic(5), "secret");
    host.wait(31 * DAY);
    assert_eq!(host.history(topic.key()).len(), 2);
    assert_erased(&host, &sender_key());
}

#[test]
fn an_erase_takes_the_threads_under_a_hosts_key_in_any_case() {
    for (chat, thread) in [("web:aB3x", "1"), ("web:low", "T1")] {
        let host = Host::new("{}");
        host.say_under(&SessionKey::new("web:ab3x:thread:1"), "Mine");
        host.say_under(&SessionKey::new("web:ab3x"), "Mine");
        host.say_under(&SessionKey::new(&format!("{chat}:thread:{thread}")), "secret");
        assert_erased(&host, &SessionKey::new(chat));
        assert_eq!(files_with(&host, "Mine").len(), 2);
    }
}

#[test]
fn a_chat_that_named_a_parent_and_copied_nothing_is_not_erased_with_it() {
    let (host, group) = (Host::new("{}"), Inbound::group("slack", "garden").with_authorized(true));
    host.say("secret");
    let (_, report) = host.say_as(&group.with_parent(sender_key()), "/new Hello");
    assert_erased(&host, &sender_key());
    assert_eq!(host.history(report.key()).len(), 2);
}

#[test]
fn an_erase_takes_the_transcript_of_a_row_that_a_salvage_lost_and_its_copies() {
    let host = Host::new("{}");
    let (_, report) = host.say("secret");
    host.say_as(&bystander(), "Unrelated");
    as_released(&host);
    fs::copy(report.transcript(), format!("{}.pre-doctor", report.transcript())).unwrap();
    let store = fs::read_to_string(store_path(&host)).unwrap();
    write_store(&host, store.replacen("\"telegram:5550101\"", "telegram", 1));
    let files = Files::open(host.state.path()).unwrap();
    let salvage = block_on(files.salvage_store(&AgentId::default(), host.clock.now())).unwrap();
    assert_eq!(salvage.unwrap().lost(), [sender_key()]);
    assert_erased(&host, &sender_key());
    assert_eq!(files_with(&host, "Unrelated").len(), 1);
}

#[test]
fn deleting_an_agent_takes_what_it_kept_in_its_folded_names_store_and_names_the_rest() {
    let (host, [folded, agent]) = (Host::new("{}"), ["caf", "Café"].map(AgentId::new));
    for (chat, text) in [(sender(), "secret"), (bystander(), "Unrelated")] {
        host.say_as(&chat.with_agent(folded.clone()), text);
    }
    let store = host.state.path().join("agents/caf/sessions/sessions.json");
    fs::write(&store, fs::read_to_string(&store).unwrap().replace("turnkeepAgent", "was")).unwrap();
    host.say_as(&sender().with_agent(agent.clone()), "Again");

    let error = block_on(host.sessions.delete_agent(&agent)).unwrap_err().to_string();
    assert!(error.contains("delete the agent `caf` too"), "{error}");
    assert_eq!([files_with(&host, "secret").len(), files_with(&host, "Unrelated").len()], [0, 1]);
}

/// An engine that notes which keys it has erased, once it is able to.
#[derive(Clone, Default)]
struct Index(Arc<Mutex<Option<Vec<String>>>>);

impl ContextEngine for Index {
    fn info(&self) -> EngineInfo {
        EngineInfo::new("index", "Index")
    }

    fn ingest<'a>(&'a self, _: IngestCall<'a>) -> EngineFuture<'a, bool> {
        Box::pin(async { Ok(true) })
    }

    fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly> {
        Box::pin(async { Ok(Assembly::new(call.into_items())) })
    }

    fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome> {
        call.delegate()
    }

    fn erase<'a>(&'a self, call: EraseCall<'a>) -> Option<EngineFuture<'a, ()>> {
        let erased = self.0.lock().as_mut().map(|keys| keys.push(call.key().to_owned()));
        Some(Box::pin(async move { erased.ok_or_else(|| EngineError::new("the index is down")) }))
    }
}

#[test]
fn every_registered_engine_erases_its_copy_and_one_that_fails_is_asked_again() {
    for selected in ["index", "legacy"] {
        let (host, index) = (Host::new("{}"), Index::default());
        let engine = index.clone();
        host.sessions
            .engines()
            .register("index", "test", move |_| Ok(Box::new(engine.clone())))
            .unwrap();
        host.sessions.engines().select(selected);
        host.say("secret");
        let (_, thread) = host.say_as(&sender().with_thread("7"), "A side question");

        let error = block_on(host.sessions.erase(&sender_key())).unwrap_err().to_string();
        assert!(error.contains("engine `index`: the index is down"), "{error}");
        *index.0.lock() = Some(Vec::new());
        assert_erased(&host, &sender_key());
        assert_eq!(index.0.lock().take().unwrap(), [sender_key().as_str(), thread.key().as_str()]);
    }
}

#[test]
fn an_erase_takes_a_branch_of_a_subagent_that_has_itself_gone() {
    let host = Host::new("{}").window(8000);
    host.say("Hello");
    let child = block_on(host.begin().spawn(Subagent::isolated())).unwrap().key().clone();
    (0..4).for_each(|number| drop(host.say_under(&child, &prose(number, 900))));
    block_on(host.sessions.compact(&child, &host.request, None)).unwrap().unwrap();
    let checkpoint = block_on(host.sessions.row(&child)).unwrap().unwrap().checkpoints().remove(0);
    let branch = SessionKey::new("agent:main:retry");
    block_on(host.sessions.branch_checkpoint(&child, checkpoint.id(), &branch)).unwrap();

    let (store, path) =
        (host.folder().join("sessions.json"), block_on(host.sessions.reader(&child)));
    fs::remove_file(path.unwrap().unwrap().transcript()).unwrap();
    let mut rows: serde_json::Value = serde_json::from_slice(&fs::read(&store).unwrap()).unwrap();
    rows.as_object_mut().unwrap().remove(child.as_str()).unwrap();
    fs::write(store, rows.to_string()).unwrap();
    block_on(host.sessions.erase(&sender_key())).unwrap();
    assert!(host.files_with("topic0").is_empty());
}
