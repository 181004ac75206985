//! Files that something else has damaged.

use std::fs;

use futures_lite::future::block_on;
use serde_json::{Map, json};
use turnkeep::{AgentId, Clock, Error, Files, SessionKey, storage};

use crate::audit::history;
use crate::child;
use crate::host::{Host, MAIN, sessions_folder, state_folder};

#[test]
fn a_garbled_line_costs_only_its_own_message() {
    let place = child::new_place();
    let (place, host) = (place.path(), Host::at(place.path()));
    assert!(["first", "second", "third"].iter().all(|topic| host.turn(MAIN, topic)));
    let all = history(place, &host.sessions, MAIN).unwrap();
    let path =
        block_on(host.sessions.reader(&SessionKey::new(MAIN))).unwrap().unwrap().transcript();
    let whole = fs::read_to_string(&path).unwrap();

    for line in whole.lines() {
        let garbled = whole.replace(line, &line[..line.len() / 2]);
        fs::write(&path, &garbled).unwrap();
        let host = Host::at(place);
        let mut turn = host.begin(MAIN);
        assert!(!turn.branch().damage().is_empty());
        host.exchange(&mut turn, "next");
        assert!(host.finish(turn));

        let mut expected: Vec<_> =
            all.iter().map(String::as_str).filter(|word| !line.contains(word)).collect();
        expected.extend(["next-asked", "next-answered"]);
        assert_eq!(history(place, &host.sessions, MAIN).unwrap(), expected);
        assert!(fs::read_to_string(&path).unwrap().starts_with(&garbled));
    }
}

#[test]
fn a_store_that_lacks_its_last_byte_is_not_overwritten_and_all_500_rows_can_be_salvaged() {
    let place = child::new_place();
    let (host, store) =
        (Host::at(place.path()), sessions_folder(place.path()).join("sessions.json"));
    let row = |index| {
        (
            format!("agent:main:hook:{index}"),
            json!({"sessionId": format!("s{index}"), "updatedAt": 1}),
        )
    };
    let mut cut = serde_json::to_vec_pretty(&(0..500).map(row).collect::<Map<_, _>>()).unwrap();
    cut.pop();
    fs::create_dir_all(sessions_folder(place.path())).unwrap();
    fs::write(&store, &cut).unwrap();

    let refusal = block_on(host.sessions.begin_key(&SessionKey::new(MAIN))).unwrap_err();
    assert!(matches!(refusal, Error::Storage(storage::Error::DamagedStore { .. })), "{refusal}");
    assert!(fs::read(&store).unwrap() == cut);

    let files = Files::open(state_folder(place.path())).unwrap();
    block_on(files.salvage_store(&AgentId::default(), host.clock.now())).unwrap();
    assert_eq!(host.row_count(), 500);
}
