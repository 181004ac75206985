//! What a chat product asks of the gateway, through HTTP: list, edit, regenerate, export and delete.

use std::path::Path;

use serde_json::json;

use crate::process::{Client, start_gateway};

fn holds(path: &Path, text: &str) -> bool {
    match std::fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| holds(&entry.unwrap().path(), text)),
        Err(_) => {
            std::fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
        }
    }
}

/// `is_stored` scans the raw storage for a text.
fn use_every_route(client: &Client, is_stored: impl Fn(&str) -> bool) {
    let send = |path, body| client.send(path, body).unwrap().reply().unwrap();
    for (user, chat) in
        [("ada", "peas"), ("ada", "beans"), ("Ada", "other"), ("adam", "other"), ("ada", "kale")]
    {
        send(
            "/messages",
            json!({"user": user, "chat": chat, "id": "1", "text": format!("{user} grows {chat}")}),
        );
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    let first = client.get("/chats", &[("user", "ada"), ("limit", "1")]).unwrap();
    assert_eq!(first["chats"], json!([{"chat": "kale"}]));
    let rest =
        client.get("/chats", &[("user", "ada"), ("before", first["older"].as_str().unwrap())]);
    assert_eq!(
        rest.unwrap(),
        json!({"chats": [{"chat": "beans"}, {"chat": "peas"}], "older": null})
    );

    client.say("ada", "1", "My code is walrus");
    let edit = json!({"user": "ada", "id": "2", "text": "Hello", "replaces": "message:1"});
    let regeneration = json!({"user": "ada", "id": "3", "replaces": "reply:2"});
    for (path, body) in [("/messages", &edit), ("/regenerate", &regeneration)] {
        // A request that is sent again changes nothing more.
        (0..2).for_each(|_| assert_eq!(send(path, body.clone()), "[echo] Hello"));
        assert_eq!(client.history("ada"), ["Hello", "[echo] Hello"]);
    }
    assert_eq!(client.get("/history", &[("user", "ada")]).unwrap()["messages"][1]["id"], "reply:3");
    let export = client.download("/export?user=ada");
    assert_eq!([export.matches("walrus").count(), export.matches("[echo] Hello").count()], [2, 2]);

    assert!(is_stored("walrus"));
    for id in ["message:1", "reply:1"] {
        client.delete(&format!("/messages?user=ada&id={id}")).unwrap();
    }
    assert!(!is_stored("walrus"));
    assert!(matches!(client.delete("/messages?user=ada&id=9"), Err(ureq::Error::StatusCode(404))));
    assert_eq!(client.history("ada"), ["Hello", "[echo] Hello"]);

    client.delete("/users?user=ada").unwrap();
    assert_eq!(
        ["ada grows", "Hello", "Ada grows", "adam grows"].map(is_stored),
        [false, false, true, true]
    );
}

#[test]
fn the_gateway_lists_edits_regenerates_exports_and_deletes_on_files_and_sqlite() {
    for has_files in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        if has_files {
            std::fs::create_dir(folder.path().join("agents")).unwrap();
        }
        let (_gateway, client) =
            start_gateway(&[("GATEWAY_STATE", folder.path().to_str().unwrap())]);
        use_every_route(&client, |text| holds(folder.path(), text));
        let is_sqlite = cfg!(feature = "sqlite") && !has_files;
        assert_eq!(folder.path().join("sessions.db").exists(), is_sqlite);
    }
}
