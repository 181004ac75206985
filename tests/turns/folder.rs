//! What a person or another program does to a host's files.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use turnkeep::{AgentId, Row, SessionKey};

use crate::harness::*;

pub(crate) const HEADER: &str =
    r#"{"type":"session","version":3,"id":"s1","timestamp":"2026-06-15T11:00:00.000Z","cwd":"."}"#;

/// The line of a user's message whose text is its id.
pub(crate) fn line(id: &str, parent: Option<&str>) -> String {
    let place = format!(r#""id":"{id}","parentId":{}"#, json!(parent));
    let message = json!({"role": "user", "content": id, "timestamp": 1});
    format!(
        r#"{{"type":"message",{place},"timestamp":"2026-06-15T11:00:00.000Z","message":{message}}}"#
    )
}

pub(crate) fn add_to(path: impl AsRef<Path>, text: &str) {
    fs::File::options().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

pub(crate) fn store_path(host: &Host) -> PathBuf {
    host.folder().join("sessions.json")
}

pub(crate) fn write_store(host: &Host, text: impl ToString) {
    fs::create_dir_all(host.folder()).unwrap();
    fs::write(store_path(host), text.to_string()).unwrap();
}

pub(crate) fn edit_store(host: &Host, edit: impl FnOnce(&mut Value)) {
    let mut store = serde_json::from_slice(&fs::read(store_path(host)).unwrap()).unwrap();
    edit(&mut store);
    write_store(host, store);
}

/// Makes `content` the transcript of the sender's session, whose row says nothing but its id.
pub(crate) fn plant(host: &Host, content: impl AsRef<[u8]>) -> PathBuf {
    write_store(
        host,
        json!({sender_key().as_str(): {"sessionId": "s1", "updatedAt": 1_781_524_000_000_u64}}),
    );
    let path = host.folder().join("s1.jsonl");
    fs::write(&path, content).unwrap();
    path
}

pub(crate) fn stored_row(host: &Host, key: &SessionKey) -> Row {
    block_on(host.sessions.row(key)).unwrap().unwrap()
}

/// The files anywhere in the state folder whose name or content has `text`.
pub(crate) fn files_with(host: &Host, text: &str) -> Vec<String> {
    let (mut found, mut folders) = (Vec::new(), vec![host.state.path().to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.strip_prefix(host.state.path()).unwrap().display().to_string();
            if path.is_dir() {
                folders.push(path);
            } else if name.contains(text)
                || String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text)
            {
                found.push(name);
            }
        }
    }
    found
}

/// Makes every row look as if format 0.1 had stored it, which noted less about whose it is.
pub(crate) fn as_released(host: &Host) {
    edit_store(host, |store| {
        for row in store.as_object_mut().unwrap().values_mut() {
            let row = row.as_object_mut().unwrap();
            row.retain(|name, _| {
                !["turnkeepAgent", "turnkeepSpelling", "parentSessionKey"].contains(&&**name)
            });
        }
    });
    for name in host.files() {
        let path = host.folder().join(name);
        let text = fs::read_to_string(&path).unwrap();
        let (header, entries) = text.split_once('\n').unwrap();
        let mut header: serde_json::Map<_, _> = serde_json::from_str(header).unwrap();
        header.retain(|name, _| !name.ends_with("Key"));
        fs::write(path, format!("{}\n{entries}", json!(header))).unwrap();
    }
}

/// The main agent's keys, less `agent:main:`.
pub(crate) fn stored_keys(host: &Host) -> Vec<String> {
    let rows = block_on(host.sessions.rows(&AgentId::default())).unwrap();
    rows.iter().map(|(key, _)| key.rest().to_owned()).collect()
}

pub(crate) fn count_files(host: &Host, part_of_name: &str) -> usize {
    host.files().iter().filter(|name| name.contains(part_of_name)).count()
}
