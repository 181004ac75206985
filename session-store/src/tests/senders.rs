use std::collections::HashMap;

use super::*;
use crate::file_name::FileClass;

fn irc(peer: &str) -> Inbound {
    Inbound::direct("irc", peer)
}

#[test]
fn senders_whose_ids_fold_alike_get_sessions_of_their_own() {
    let mut gateway = Gateway::scoped(DmScope::PerPeer);
    gateway.receive(&irc("Bob"));
    let second = gateway.receive(&irc("bob"));
    assert!(second.started() == Start::New && !second.is_second_sender());
    assert_eq!(gateway.key_of(&irc("Bob")).as_str(), "agent:main:direct:bob");

    gateway.store.remove(&gateway.key_of(&irc("Bob")));
    assert_eq!(gateway.receive(&irc("bob")).session_id(), second.session_id());
}

#[test]
fn a_separate_key_is_the_same_in_every_release() {
    let settings = SessionSettings::default().with_dm_scope(DmScope::PerPeer);
    assert_eq!(
        settings.route(&irc("bob")).separate_key().unwrap().as_str(),
        "agent:main:direct:bob:apart:80d3aaf372185fbbae641846d75bb712"
    );
}

#[test]
fn a_stranger_named_like_a_link_does_not_get_the_linked_session() {
    let settings = SessionSettings::default().with_dm_scope(DmScope::PerPeer);
    let mut gateway =
        Gateway::new(settings.clone().with_identity_link("mira", ["telegram:1", "irc:m"]));
    gateway.receive(&Inbound::direct("telegram", "1"));
    let linked = gateway.receive(&irc("m"));
    assert!(linked.started() == Start::Continued && !linked.is_second_sender());
    assert_eq!(linked.row().delivery().unwrap().channel(), "irc");
    let linked_key = gateway.key_of(&irc("m"));
    assert_ne!(gateway.key_of(&irc("mira")), linked_key);

    gateway.settings = settings.clone();
    assert_ne!(gateway.key_of(&irc("mira")), linked_key);
    gateway.settings = settings.with_identity_link("mira", ["signal:2"]);
    assert_eq!(gateway.key_of(&Inbound::direct("signal", "2")), linked_key);
}

#[test]
fn a_thread_forks_from_its_own_senders_session() {
    let mut gateway = Gateway::scoped(DmScope::PerPeer);
    gateway.receive(&irc("Bob"));
    gateway.receive(&irc("bob"));
    let thread = irc("bob").with_thread("1");
    for thread in [thread.clone().with_parent(SessionKey::new("agent:main:direct:bob")), thread] {
        let route = gateway.settings.route(&thread);
        assert_eq!(gateway.choose(route.parent().unwrap()), gateway.key_of(&irc("bob")));
    }
}

#[test]
fn a_second_sender_in_a_shared_session_is_reported_and_redirects_nothing() {
    let mut gateway = Gateway::scoped(DmScope::Main);
    let owner = Inbound::direct("telegram", "555").with_reply_to("Chat:555");
    let address = gateway.receive(&owner).row().delivery();
    assert_eq!(address.as_ref().unwrap().to(), "Chat:555");

    let reset = irc("stranger").with_text("/new").with_authorized(true);
    for stranger in [irc("stranger"), reset] {
        let opening = gateway.receive(&stranger);
        assert!(opening.is_second_sender());
        assert_eq!(opening.row().delivery(), address);
    }
    assert!(!gateway.receive(&owner).is_second_sender());
}

#[test]
fn neither_an_event_nor_an_operator_redirects_delivery() {
    let mut gateway = Gateway::scoped(DmScope::Main);
    assert_eq!(gateway.receive(&irc("cron").with_system_event(true)).row().delivery(), None);
    let address = gateway.receive(&irc("mira")).row().delivery();
    let event = irc("mira").with_reply_to("elsewhere").with_system_event(true);
    assert_eq!(gateway.receive(&event).row().delivery(), address);
    assert_eq!(
        gateway.later(24 * 60).receive(&Inbound::without_peer("web")).row().delivery(),
        address
    );
}

#[test]
fn another_programs_rows_go_to_their_own_senders_only() {
    let mut gateway = Gateway::scoped(DmScope::PerChannelPeer);
    gateway.store = Document::parse(document::SAMPLE.as_bytes()).unwrap();
    let thread = |id| Inbound::channel("slack", id).with_thread("1781514000.000100");
    let owners = [
        Inbound::direct("whatsapp", "+15550102"),
        Inbound::group("telegram", "-1005550103"),
        Inbound::group("telegram", "-1005550103").with_topic(42),
        Inbound::group("telegram", "-1005550103:topic:42"),
        Inbound::group("signal", "Qm9hdHM+Kw=="),
        Inbound::channel("matrix", "!AbCdEf:example.org"),
        thread("C0HARBOR"),
    ];
    for owner in owners {
        assert!(gateway.store.get(&gateway.key_of(&owner)).is_some(), "{owner:?}");
    }
    assert_eq!(gateway.store.get(&gateway.key_of(&thread("c0harbor"))), None);
}

/// The parts of an address, as a channel might supply them to do harm.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Sender {
    is_group: bool,
    channel: &'static str,
    account: &'static str,
    id: String,
    thread: Option<String>,
}

impl Sender {
    fn random(random: &mut fastrand::Rng) -> Self {
        const PIECES: [&str; 19] = [
            " ",
            "\n",
            "unknown",
            "a",
            "A",
            "\u{212a}",
            "k",
            ":",
            ":",
            "a:thread:a",
            "thread",
            "group",
            "direct:",
            "../",
            "\0",
            ".trajectory",
            "agent:main:main",
            ":apart:",
            "é",
        ];
        let mut text =
            || (0..random.usize(1..3)).map(|_| random.choice(PIECES).unwrap()).collect::<String>();
        let (id, thread) = (text(), text());
        Self {
            is_group: random.bool(),
            channel: random.choice(["irc", "matrix", "signal", "direct", "irc:a"]).unwrap(),
            account: random.choice(["a", "a.b", "a-b", "group"]).unwrap(),
            id,
            thread: (random.u8(..3) == 0 && thread == thread.trim()).then_some(thread),
        }
    }

    /// A sender whose id spells out the end of a key that is in use.
    fn imitating(&self, key: &SessionKey) -> Self {
        let marker = if self.is_group { "group:" } else { "direct:" };
        let id = key.rest().split_once(marker).map(|(_, id)| id).filter(|id| !id.is_empty());
        Self { id: id.unwrap_or("a").into(), thread: None, ..self.clone() }
    }

    fn inbound(&self) -> Inbound {
        let make = if self.is_group { Inbound::group } else { Inbound::direct };
        make(self.channel, &self.id)
            .with_account(self.account)
            .with_thread(self.thread.as_deref().unwrap_or(""))
    }

    /// The sender, less what the scope means to share.
    fn conversation(&self, scope: DmScope) -> Self {
        match scope {
            _ if self.is_group => self.clone(),
            DmScope::PerAccountChannelPeer => self.clone(),
            DmScope::PerPeer => Self { channel: "", account: "", ..self.clone() },
            _ => Self { account: "", ..self.clone() },
        }
    }
}

#[test]
fn conversations_stay_apart_whatever_their_ids() {
    let scopes = [DmScope::PerPeer, DmScope::PerChannelPeer, DmScope::PerAccountChannelPeer];
    let folder = StoreFolder::of_store("/state/agents/main/sessions/sessions.json");
    let mut parted = 0;
    for seed in 0..12 {
        let (mut random, scope) = (fastrand::Rng::with_seed(seed), scopes[seed as usize % 3]);
        let mut gateway = Gateway::scoped(scope);
        let (mut keys, mut owners) = (HashMap::new(), HashMap::new());
        let mut sender = Sender::random(&mut random);
        for step in 0..300 {
            let inbound = sender.inbound().with_system_event(random.u8(..8) == 0);
            let (key, conversation) = (gateway.key_of(&inbound), sender.conversation(scope));
            let opening = gateway.later(random.u64(..60)).receive(&inbound);
            let name = folder.transcript_name(opening.row()).unwrap();
            let context = format!("seed {seed}, step {step}: {sender:?} at {key}");

            assert_eq!(
                key,
                SessionKey::for_agent(&AgentId::new("other"), key.as_str()),
                "{context}"
            );
            assert_eq!(key.agent(), Some(AgentId::default()), "{context}");
            assert!(!name.contains(['/', '\\', '\0']), "{context}");
            assert_eq!(folder.classify(&name), FileClass::Transcript, "{context}");
            assert_eq!(keys.entry(conversation.clone()).or_insert(key.clone()), &key, "{context}");
            for thing in [key.to_string(), name, opening.session_id().to_string()] {
                assert_eq!(
                    owners.entry(thing).or_insert(conversation.clone()),
                    &conversation,
                    "{context}"
                );
            }

            parted += usize::from(&key != gateway.settings.route(&inbound).key());
            if step % 100 == 0 {
                gateway.restart();
            }
            sender = if random.u8(..4) == 0 {
                sender.imitating(&key)
            } else {
                Sender::random(&mut random)
            };
        }
    }
    assert!(parted > 100, "only {parted} ids collided");
}

#[test]
fn a_row_leads_to_no_file_that_is_not_its_to_write() {
    let folder = StoreFolder::of_store("/state/agents/main/sessions/sessions.json");
    let cases = [
        ("sub/../../x.jsonl", None),
        ("sessions.json", None),
        ("../../work/sessions/sessions.json", None),
        ("s2.jsonl.lock", None),
        ("/old/agents/main/sessions/..", None),
        ("/old/agents/main/sessions/own.jsonl", Some("own.jsonl")),
        (r"C:\Users\mira\.openclaw\agents\main\sessions\own.jsonl", Some("own.jsonl")),
    ];
    for (stored, name) in cases {
        assert_eq!(folder.name_of(stored).as_deref(), name, "{stored}");
    }
    assert_eq!(id("s1").transcript_name(Some(&"é".repeat(100))), "s1.jsonl");
}

#[test]
fn an_agent_id_that_was_cut_at_a_dash_reads_back_from_its_keys() {
    let agent = crate::AgentId::new(&format!("_{} and more", "a".repeat(62)));
    let agent = agent.folded().unwrap().clone();
    assert!(agent.as_str().ends_with("a-"));
    assert_eq!(crate::SessionKey::cron(&agent, "job").agent(), Some(agent));
}
