//! Who is kept apart from whom, and who goes on in a row that earlier rules stored.

use serde_json::json;
use turnkeep::{AgentId, Config, Inbound, SessionKey, Start};

use crate::folder::*;
use crate::harness::*;

fn sees(host: &Host, inbound: &Inbound, text: &str) -> bool {
    texts(&host.say_as(inbound, "What was it?").0).iter().any(|said| said == text)
}

fn shared_scope() -> Host {
    Host::new("{session: {dmScope: 'main'}}")
}

#[test]
fn conversations_that_fold_to_one_name_stay_apart() {
    let agent = |name: &str| sender().with_agent(AgentId::new(name));
    let general = |account| Inbound::channel("irc", "#general").with_account(account);
    let long = "a".repeat(64);
    let mut host = Host::new("{}");
    let chats = [
        sender(),
        sender().with_account("销售"),
        Inbound::direct("telegram", "2002"),
        Inbound::direct("discord", "5550101"),
        Inbound::direct("telegram", "2003").with_thread("7").with_parent(SessionKey::new("main")),
        general(""),
        general("company"),
        general("libera"),
        agent("Яндекс"),
        agent("销售"),
        agent("???"),
        agent("caf"),
        agent("Café"),
        agent("Cafè"),
        agent(&format!("{long}1")),
        agent(&format!("{long}2")),
    ];
    for (number, chat) in chats.iter().enumerate() {
        assert_eq!(texts(&host.say_as(chat, &format!("I am {number}")).0).len(), 1, "{chat:?}");
    }
    host.restart();
    for (number, chat) in chats.iter().enumerate().rev() {
        assert_eq!(
            texts(&host.say_as(chat, "Who?").0),
            [&format!("I am {number}"), "Noted.", "Who?"]
        );
    }
}

#[test]
fn two_peoples_threads_of_one_id_stay_apart_even_where_their_chats_are_shared() {
    let (host, thread) = (shared_scope(), sender().with_thread("7"));
    host.say_as(&thread, "secret");
    assert!(!sees(&host, &Inbound::direct("telegram", "2002").with_thread("7"), "secret"));
    assert!(sees(&host, &thread, "secret"));
}

#[test]
fn only_the_exact_address_in_a_main_row_keeps_it_and_only_while_no_scope_is_set() {
    let mut host = shared_scope();
    host.say("secret");
    host.say_as(&sender().with_thread("7"), "in a thread");
    as_released(&host);
    host.reconfigure(Config::default());

    for stranger in [
        Inbound::direct("telegram", "2002"),
        Inbound::direct("telegram", "2003").with_thread("7"),
        Inbound::direct("telegram", "2004").with_thread("8").with_parent(SessionKey::new("main")),
        Inbound::direct("telegram", "5550101 "),
        Inbound::direct("discord", "5550101"),
        Inbound::group("telegram", "5550101"),
        sender().with_account("other"),
    ] {
        assert!(!sees(&host, &stranger, "secret"), "{stranger:?}");
    }
    assert!(
        sees(&host, &sender(), "secret") && sees(&host, &sender().with_thread("7"), "in a thread")
    );
    assert!(sees(&host, &sender().with_thread("9"), "secret"));
    assert_eq!(host.say("/new Afresh").1.key().as_str(), "agent:main:main");
    assert!(sees(&host, &sender(), "Afresh"));

    host.reconfigure(Config::parse("{session: {dmScope: 'per-account-channel-peer'}}").unwrap());
    assert!(!sees(&host, &sender(), "Afresh"));
}

#[test]
fn the_owner_of_a_main_row_that_openclaw_wrote_carries_on() {
    let host = Host::new("{}");
    write_store(&host, include_str!("../samples/sessions.json"));
    let key = |inbound| block_on(host.sessions.find(&inbound)).unwrap().map(|key| key.to_string());
    assert_eq!(key(sender()).as_deref(), Some("agent:main:main"));
    assert_eq!(
        [key(Inbound::direct("telegram", " 5550101")), key(sender().with_account("销售"))],
        [None, None]
    );
}

#[test]
fn a_groups_separate_key_from_before_accounts_counted_still_opens() {
    let host = Host::new("{}");
    host.say_as(&Inbound::group("irc", "Crew"), "Hello");
    let (_, report) = host.say_as(&Inbound::group("irc", "crew").with_account("work"), "secret");
    edit_store(&host, |store| {
        let row = store.as_object_mut().unwrap().remove(report.key().as_str()).unwrap();
        store["agent:main:irc:group:crew:apart:6691f41f76090eb650fc95ed1c5769bf"] = row;
    });
    assert!(sees(&host, &Inbound::group("irc", "crew").with_account("work"), "secret"));
    assert!(!sees(&host, &Inbound::group("irc", "crew").with_account("home"), "secret"));
    assert!(!sees(&host, &Inbound::group("irc", "crew"), "secret"));
}

#[test]
fn an_agent_goes_on_in_the_store_of_its_folded_name_unless_that_is_anothers() {
    let as_agent = |name| sender().with_agent(AgentId::new(name));
    for (agents, carries_on) in
        [("[]", false), ("[{id: 'main'}, {id: '销售'}]", false), ("[{id: '销售'}]", true)]
    {
        let mut host = Host::new("{}");
        host.say("secret");
        host.say_under(&SessionKey::new("web:1"), "by key");
        as_released(&host);
        host.reconfigure(Config::parse(&format!("{{agents: {{list: {agents}}}}}")).unwrap());

        assert_eq!(sees(&host, &as_agent("销售"), "secret"), carries_on, "{agents}");
        let key = SessionKey::for_agent(&AgentId::new("销售"), "web:1");
        assert_eq!(host.say_under(&key, "Again")[0] == "by key", carries_on, "{agents}");
        assert!(!sees(&host, &as_agent("Яндекс"), "secret"), "{agents}");
    }
}

#[test]
fn an_agents_id_is_checked_on_request() {
    assert_eq!(AgentId::parse(" Night_Shift-2 ").unwrap().as_str(), "night_shift-2");
    for name in ["", "销售", "Café", "night shift", "../ops", &"a".repeat(65)] {
        assert!(
            AgentId::parse(name).unwrap_err().to_string().contains("not an agent id"),
            "{name}"
        );
    }
}

#[test]
fn a_hosts_keys_that_differ_by_case_are_apart_in_every_call() {
    let (host, agent) = (Host::new("{}"), AgentId::default());
    let spellings = ["aB3x", "ab3x", "Ab3X"];
    let keys = spellings.map(|id| SessionKey::new(&format!("agent:main:web:{id}")));
    for (key, id) in keys.iter().zip(spellings) {
        assert_eq!(host.say_under(key, id), [id]);
        block_on(block_on(host.sessions.begin_cron_run(&agent, id)).unwrap().finish()).unwrap();
    }
    for (key, id) in keys.iter().zip(spellings) {
        assert_eq!(host.history(key), [id, "Noted."]);
        let listed = block_on(host.sessions.status(key)).unwrap().unwrap().key().to_string();
        assert_eq!(host.history(&SessionKey::new(&listed)), [id, "Noted."]);
        let run = stored_row(&host, &SessionKey::cron(&agent, id)).session_id().unwrap();
        assert_eq!(
            stored_row(&host, &SessionKey::cron_run(&agent, id, &run)).session_id(),
            Some(run)
        );
    }
    block_on(host.sessions.erase(&keys[0])).unwrap();
    block_on(host.sessions.erase(&keys[0])).unwrap();
    assert_eq!(
        keys.map(|key| block_on(host.sessions.row(&key)).unwrap().is_some()),
        [false, true, true]
    );
}

#[test]
fn a_row_that_was_stored_in_lowercase_goes_to_the_first_spelling_that_asks() {
    let host = Host::new("{}");
    host.say_under(&SessionKey::new("web:ab3x"), "secret");
    host.say_as(&Inbound::channel("slack", "C01"), "routed");
    as_released(&host);
    assert_eq!(host.say_under(&SessionKey::new("web:aB3x"), "Again")[0], "secret");
    for other in ["web:Ab3X", "web:ab3x"] {
        assert_eq!(host.say_under(&SessionKey::new(other), "Hello"), ["Hello"]);
    }
    assert_eq!(host.history(&SessionKey::new("web:aB3x"))[0], "secret");
    assert_eq!(host.history(&SessionKey::new("Agent:Main:Slack:Channel:C01"))[0], "routed");
}

#[test]
fn an_id_past_the_limit_opens_no_session_but_one_that_exists_goes_on() {
    let host = Host::new("{}");
    let (longest, too_long) = ("é".repeat(512), "é".repeat(513));
    assert_eq!(host.say_as(&Inbound::direct("web", &longest), "Hello").1.started(), Start::New);
    for inbound in [
        Inbound::direct("web", &too_long),
        Inbound::group(&too_long, "1"),
        sender().with_account(&too_long),
        sender().with_thread(&too_long),
    ] {
        let error = block_on(host.sessions.begin(&inbound)).unwrap_err().to_string();
        assert!(error.contains("has 1026 bytes and may have 1024"), "{error}");
    }
    let key = SessionKey::new(&format!("agent:main:{}", "k".repeat(5000)));
    assert!(block_on(host.sessions.begin_key(&key)).is_err());
    edit_store(&host, |store| store[key.as_str()] = json!({"sessionId": "s1"}));
    assert_eq!(block_on(host.sessions.begin_key(&key)).unwrap().started(), Start::Continued);
}
