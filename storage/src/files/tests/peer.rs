//! Tests beside OpenClaw, which run when `TURNKEEP_PEER` names the folder of its driver.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;
use turnkeep_testkit::skip;

use super::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/samples");

struct OpenClaw(PathBuf);

impl OpenClaw {
    fn find() -> Option<Self> {
        skip::unless_set("TURNKEEP_PEER").map(|folder| Self(Path::new(&folder).join("openclaw")))
    }

    fn command(&self, action: &str, file: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.0);
        command.arg(action).arg(file).args(arguments).stdout(Stdio::piped());
        command
    }
}

fn answer(command: &mut Command) -> Value {
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

fn sample(name: &str) -> String {
    fs::read_to_string(Path::new(SAMPLES).join(name)).unwrap()
}

#[test]
fn openclaw_waits_for_our_lock_for_longer_than_its_grace_period() {
    let Some(peer) = OpenClaw::find() else { return };
    let host = Host::new();
    let lease = host.lease("main");
    let end = host.append(&lease, None, &sample("transcript.jsonl")).unwrap();

    let mut append = peer.command("append", &host.path(LOG), &["2"]);
    append.env("OPENCLAW_SESSION_WRITE_LOCK_ACQUIRE_TIMEOUT_MS", "6500");
    assert!(answer(&mut append)["error"].as_str().unwrap().contains("lock"));
    assert_eq!(host.end(), Some(end));

    host.release(lease);
    assert_eq!(answer(&mut append)["ids"].as_array().unwrap().len(), 2);
}

#[test]
fn we_wait_for_openclaws_lock() {
    let Some(peer) = OpenClaw::find() else { return };
    let host = Host::new();
    host.put_file(LOG, sample("transcript.jsonl"));
    let mut holder = peer.command("hold-lock", &host.path(LOG), &["3"]).spawn().unwrap();
    let mut lines = BufReader::new(holder.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();

    let hasty = host.rival().impatient();
    let refused = hasty.append(&hasty.lease("hasty"), host.end(), "\n");
    assert!(matches!(refused, Err(Error::Busy { .. })));
    host.append(&host.lease("main"), host.end(), "\n").unwrap();
    assert!(holder.wait().unwrap().success());
}

#[test]
fn a_store_passes_between_both_programs_with_only_the_patches_changed() {
    let Some(peer) = OpenClaw::find() else { return };
    let host = Host::new();
    let (store, original) = (host.path("sessions.json"), sample("sessions.json"));
    host.put_file("sessions.json", &original);
    let mut expected = answer(&mut peer.command("store-read", &store, &[]));

    host.patch("main", |row| row.set("label", "Ours").unwrap());
    assert_eq!(host.text("sessions.json").replace(",\n    \"label\": \"Ours\"\n", "\n"), original);
    expected["agent:main:main"]["label"] = "Ours".into();
    assert_eq!(answer(&mut peer.command("store-read", &store, &[])), expected);

    // OpenClaw evicts old rows when it writes.
    let now = jiff::Timestamp::now().as_millisecond();
    for stored in host.rows().unwrap() {
        host.patch(stored.key().rest(), |row| row.set("updatedAt", now).unwrap());
    }
    let before = host.rows().unwrap();
    let patch = ["agent:main:main", r#"{"label":"Theirs"}"#];
    assert!(answer(&mut peer.command("store-patch", &store, &patch)).get("error").is_none());
    let after = host.rows().unwrap();
    assert_eq!(after[0].row().text("label"), Some("Theirs"));
    let others = |rows: &[StoredRow]| -> Vec<_> {
        rows[1..].iter().map(|row| row.row().to_json()).collect()
    };
    assert_eq!(others(&after), others(&before));
}
