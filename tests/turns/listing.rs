//! Listing conversations, and the host's own fields in their rows.

use turnkeep::{AgentId, Error, Inbound};

use crate::harness::*;

#[test]
fn pages_run_newest_first_under_a_prefix_and_miss_nothing_while_others_talk() {
    let host = Host::new("{}");
    for peer in ["a", "b", "c", "d", "e", "b"] {
        host.say_as(&Inbound::direct("web", peer), "Hi");
        host.say_as(&Inbound::direct("irc", peer), "Hi");
    }
    let (agent, mut cursor, mut pages) = (AgentId::default(), None, Vec::new());
    loop {
        let page =
            block_on(host.sessions.list(&agent, "agent:main:web:", cursor.as_deref(), 2)).unwrap();
        pages.push(String::from_iter(
            page.rows().iter().filter_map(|(key, _)| key.as_str().chars().last()),
        ));
        host.say_as(&Inbound::direct("web", "z"), "Hi");
        cursor = page.older().map(String::from);
        if cursor.is_none() {
            break;
        }
    }
    assert_eq!(pages, ["be", "dc", "a"]);
    assert!(matches!(
        block_on(host.sessions.list(&agent, "", Some("page 2"), 2)),
        Err(Error::InvalidCursor)
    ));
}

#[test]
fn a_lasting_field_outlives_resets_until_it_is_removed() {
    let (host, key) = (Host::new("{}"), sender_key());
    host.say("Hi");
    block_on(host.sessions.update_row(&key, |row| {
        row.set_lasting("title", "Peas")?;
        row.set_lasting("sessionId", row.session_id())?;
        row.set("draft", "unsent")
    }))
    .unwrap();
    let first = host.say("/new").1.session_id().clone();
    let second = block_on(host.sessions.reset(&key)).unwrap();
    let row = block_on(host.sessions.row(&key)).unwrap().unwrap();
    assert_eq!((row.text("title"), row.text("draft")), (Some("Peas"), None));
    assert!(first != second && row.session_id() == Some(second));

    block_on(host.sessions.update_row(&key, |row| Ok(_ = row.remove("title")))).unwrap();
    block_on(host.sessions.reset(&key)).unwrap();
    assert_eq!(block_on(host.sessions.row(&key)).unwrap().unwrap().text("title"), None);
}

#[test]
fn people_see_their_own_threads_alone_however_alike_their_ids_are() {
    for config in ["{}", "{session: {dmScope: 'main'}}", "{session: {dmScope: 'per-peer'}}"] {
        let (host, users) = (Host::new(config), ["ada", "Ada", "ada:thread:x", "ADA"]);
        for chat in ["x", "y", "z"] {
            for user in users {
                let thread = Inbound::direct("web", user).with_thread(chat);
                let mut turn = block_on(host.sessions.begin(&thread)).unwrap();
                block_on(turn.update_row(|row| row.set("title", format!("{user} {chat}"))))
                    .unwrap();
                block_on(turn.finish()).unwrap();
            }
        }
        for user in users {
            let (person, mut titles) = (Inbound::direct("web", user), Vec::new());
            let first = block_on(host.sessions.list_threads(&person, None, 2)).unwrap();
            let second = block_on(host.sessions.list_threads(&person, first.older(), 2)).unwrap();
            let rows = first.rows().iter().chain(second.rows());
            titles.extend(rows.map(|(_, row)| row.text("title").unwrap()));
            titles.sort_unstable();
            assert_eq!(titles, ["x", "y", "z"].map(|chat| format!("{user} {chat}")), "{config}");
            assert_eq!(second.older(), None);
        }
    }
}
