use std::fs;

use turnkeep::{AgentId, Config, Inbound, SessionKey, Sessions, Start};

use crate::folder::*;
use crate::harness::*;

#[test]
fn each_scope_gives_its_key() {
    let inbound = Inbound::direct("Telegram", "Mira").with_account("Work");
    for (session, key) in [
        ("{}", "agent:main:telegram:work:direct:mira"),
        ("{dmScope: 'main'}", "agent:main:main"),
        ("{dmScope: 'main', mainKey: 'Home'}", "agent:main:home"),
        ("{dmScope: 'main', scope: 'global'}", "global"),
        ("{dmScope: 'per-peer'}", "agent:main:direct:mira"),
        ("{dmScope: 'per-channel-peer'}", "agent:main:telegram:direct:mira"),
        ("{dmScope: 'per-account-channel-peer'}", "agent:main:telegram:work:direct:mira"),
    ] {
        let host = Host::new(&format!("{{session: {session}}}"));
        assert_eq!(host.say_as(&inbound, "Hello").1.key().as_str(), key);
        assert_eq!(host.history(&SessionKey::new(key)), ["Hello", "Noted."]);
    }
}

#[test]
fn a_second_sender_is_reported_and_cannot_redirect_replies_even_by_a_reset() {
    let host = Host::new("{session: {dmScope: 'main'}}");
    let stranger = Inbound::direct("discord", "666").with_authorized(true);
    assert!(!host.say("Send the report here").1.is_second_sender());
    assert!(host.say_as(&stranger, "No, here").1.is_second_sender());
    assert!(host.say_as(&stranger, "/new Here").1.is_second_sender());
    assert!(!host.say_as(&Inbound::without_peer("console"), "Status?").1.is_second_sender());

    let delivery = stored_row(&host, &SessionKey::new("main")).delivery().unwrap();
    assert_eq!((delivery.channel(), delivery.to()), ("telegram", "5550101"));
    assert!(!host.say("Still me").1.is_second_sender());
}

#[test]
fn senders_whose_ids_give_one_key_stay_apart_across_restarts_and_resets() {
    let mut host = Host::new(
        "{session: {dmScope: 'per-peer', reset: {}, identityLinks: {mira: ['telegram:1']}}}",
    );
    let senders = [
        Inbound::direct("irc", "Bob"),
        Inbound::direct("irc", "bob"),
        Inbound::direct("irc", "bob:thread:1"),
        Inbound::direct("irc", "Carol:thread:1"),
        Inbound::direct("irc", "Carol").with_thread("1"),
        Inbound::direct("irc", "mira"),
        Inbound::direct("telegram", "1"),
        Inbound::group("irc", "Crew"),
        Inbound::group("irc", "crew"),
    ];
    for _day in 0..2 {
        for (number, sender) in senders.iter().enumerate() {
            assert_eq!(texts(&host.say_as(sender, &format!("I am {number}")).0).len(), 1);
        }
        host.restart();
        for (number, sender) in senders.iter().enumerate().rev() {
            let (prompt, _) = host.say_as(sender, "Who am I?");
            assert_eq!(texts(&prompt), [&format!("I am {number}"), "Noted.", "Who am I?"]);
        }
        host.clock.advance(24 * HOUR);
    }
    assert_eq!(stored_keys(&host).len(), senders.len());
}

#[test]
fn a_long_turn_of_a_colliding_sender_does_not_make_the_other_busy() {
    let host = Host::new("{session: {dmScope: 'per-peer', writeLock: {acquireTimeoutMs: 100}}}");
    let first = block_on(host.sessions.begin(&Inbound::direct("irc", "Bob"))).unwrap();
    let second = block_on(host.sessions.begin(&Inbound::direct("irc", "bob"))).unwrap();
    assert_ne!(first.key(), second.key());
}

#[test]
fn a_linked_person_keeps_one_conversation_and_is_answered_where_they_last_wrote() {
    let host = Host::new(
        "{session: {dmScope: 'per-peer', identityLinks: {mira: ['telegram:5550101', 'discord:7']}}}",
    );
    host.say("Hello");
    let (prompt, report) = host.say_as(&Inbound::direct("discord", "7"), "Again");
    assert_eq!(texts(&prompt), ["Hello", "Noted.", "Again"]);
    assert!(!report.is_second_sender());
    assert_eq!(stored_row(&host, report.key()).delivery().unwrap().channel(), "discord");
}

#[test]
fn no_id_leads_out_of_the_folder() {
    let host = Host::new("{session: {dmScope: 'per-peer'}}");
    for id in ["../../x", "/x", "a\\b", "nul\0", "x.jsonl.lock", &"é".repeat(500)] {
        let inbound = Inbound::direct(id, id).with_thread(id).with_account(id);
        let (_, report) = host.say_as(&inbound, "Hello");
        assert_eq!(std::path::Path::new(report.transcript()).parent().unwrap(), host.folder());
    }
    assert_eq!(host.files().len(), 6);
}

#[test]
fn everyone_in_a_store_that_openclaw_wrote_returns_to_their_own_session() {
    let host = Host::new("{session: {dmScope: 'per-channel-peer'}}");
    write_store(&host, include_str!("../samples/sessions.json"));
    let before = stored_keys(&host);
    for inbound in [
        Inbound::direct("whatsapp", "+15550102"),
        Inbound::group("telegram", "-1005550103"),
        Inbound::group("telegram", "-1005550103").with_topic(42),
        Inbound::channel("discord", "880011"),
        Inbound::channel("slack", "C0HARBOR").with_thread("1781514000.000100"),
        Inbound::channel("matrix", "!AbCdEf:example.org"),
        Inbound::group("signal", "Qm9hdHM+Kw=="),
    ] {
        for _ in 0..2 {
            let (_, report) = host.say_as(&inbound, "Back again");
            let outcome = (report.started(), report.is_second_sender());
            assert_eq!(outcome, (Start::Continued, false), "{inbound:?}");
        }
    }
    assert_eq!(stored_keys(&host), before);
}

#[test]
fn the_owner_of_a_main_session_that_openclaw_wrote_is_no_second_sender() {
    let host = Host::new("{session: {dmScope: 'main'}}");
    write_store(&host, include_str!("../samples/sessions.json"));
    assert!(host.say_as(&Inbound::direct("telegram", "9"), "Hello").1.is_second_sender());
    assert!(!host.say("Hello").1.is_second_sender());
}

#[test]
fn a_message_that_names_no_agent_goes_to_the_default_one() {
    let host = Host::new("{agents: {list: [{id: 'main'}, {id: 'ops', default: true}]}}");
    let (_, report) = host.say("Hello");
    assert_eq!(report.key().as_str(), "agent:ops:telegram:default:direct:5550101");
    assert_eq!(block_on(host.sessions.find(&sender())).unwrap().as_ref(), Some(report.key()));

    let for_main = sender().with_agent(AgentId::new("main"));
    assert_eq!(host.say_as(&for_main, "Hello").1.key(), &sender_key());
    let sales = host.sessions.with_default_agent(AgentId::new("sales"));
    assert_eq!(block_on(sales.route(&sender())).unwrap().agent(), Some(AgentId::new("sales")));
}

#[test]
fn the_configured_store_is_where_turns_are_kept() {
    let (home, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let config = Config::parse("{session: {store: '~/chats/{agentId}.json'}}").unwrap();
    assert!(config.open_files(&state).unwrap_err().to_string().contains("home folder"));

    let config = config.with_env_from(|name| {
        matches!(name, "HOME" | "USERPROFILE").then(|| home.path().display().to_string())
    });
    let sessions = Sessions::builder(config.open_files(&state).unwrap()).config(config);
    let turn = block_on(sessions.build().unwrap().begin(&sender())).unwrap();
    block_on(turn.finish()).unwrap();
    assert!(home.path().join("chats/main.json").is_file());
    assert_eq!(fs::read_dir(&state).unwrap().count(), 0);
}

#[test]
fn the_key_of_a_turn_leads_back_to_its_own_conversation() {
    let host = Host::new("{session: {dmScope: 'per-peer'}}");
    let peers =
        ["a", "a:", "a: :", "a: : :", "a:b", "a::b", ":"].map(|id| Inbound::direct("irc", id));
    let threads = ["t", "t:", "t: :"].map(|id| Inbound::group("irc", "crew").with_thread(id));
    for (number, inbound) in peers.iter().chain(&threads).enumerate() {
        let (_, report) = host.say_as(inbound, &number.to_string());
        assert_eq!(host.history(report.key()), [&number.to_string(), "Noted."], "{inbound:?}");
    }
}

#[test]
fn a_routed_key_is_already_in_its_stored_form() {
    const PIECES: [&str; 9] =
        [":", ":", " ", "\u{a0}", "A", "Σ", "THREAD", "signal:group", "apart"];
    let config = Config::parse("{session: {dmScope: 'per-channel-peer'}}").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut id =
        || -> String { (0..random.usize(..7)).map(|_| PIECES[random.usize(..9)]).collect() };
    for _ in 0..2000 {
        for chat in [
            Inbound::direct(id(), id()),
            Inbound::group("signal", id()),
            Inbound::channel("matrix", id()),
        ] {
            let route = config.session().route(&chat.with_thread(id()));
            for key in route.separate_key().into_iter().chain([route.key()]) {
                assert_eq!(&SessionKey::for_agent(route.agent(), key.as_str()), key);
            }
        }
    }
}

#[test]
fn a_groups_title_is_kept_in_its_row() {
    let host = Host::new("{}");
    let report = host.say_as(&Inbound::group("telegram", "-100").with_label("Allotment"), "Hi").1;
    let row = serde_json::to_value(stored_row(&host, report.key())).unwrap();
    assert_eq!([&row["subject"], &row["origin"]["label"]], ["Allotment"; 2]);
}
