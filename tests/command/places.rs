//! `--state`, keys in place of paths, and the commands that export and erase.

use std::io::Write;
use std::process::Stdio;

use futures_lite::future::block_on;
use turnkeep::{AgentId, Files, Inbound, Message, Sessions, Sqlite, Usage};

use crate::desk::{Desk, Run};

const ADA: &str = "agent:main:web:default:direct:ada";
const PLACES: [&str; 2] = ["state", "state.db"];

fn desk_with(place: &str) -> Desk {
    let desk = Desk::new();
    let builder = match place {
        "state" => Sessions::builder(Files::open(desk.path(place)).unwrap()),
        _ => Sessions::builder(Sqlite::open(desk.path(place)).unwrap()),
    };
    let (sessions, ada) = (builder.build().unwrap(), Inbound::direct("web", "ada"));
    for (inbound, text) in [
        (ada.clone(), "walrus"),
        (ada.clone().with_thread("7"), "walrus again"),
        (Inbound::direct("web", "bob"), "penguin"),
        (ada.with_agent(AgentId::new("support")), "narwhal"),
    ] {
        let mut turn = block_on(sessions.begin(&inbound)).unwrap();
        let reply = Message::assistant("Noted.").with_usage(Usage::new(1200, 3));
        block_on(turn.append_all([Message::user(text), reply])).unwrap();
        block_on(turn.finish()).unwrap();
    }
    desk
}

fn is_stored(desk: &Desk, text: &str) -> bool {
    desk.files("").values().any(|bytes| String::from_utf8_lossy(bytes).contains(text))
}

fn answer(desk: &Desk, line: &str, answer: &str) -> Run {
    let mut input = tempfile::NamedTempFile::new().unwrap();
    input.write_all(answer.as_bytes()).unwrap();
    Run::of(desk.command(line.split_whitespace()).stdin(Stdio::from(input.reopen().unwrap())))
}

#[test]
fn every_command_that_reads_takes_a_place_and_a_key() {
    for place in PLACES {
        let desk = desk_with(place);
        let run = |line: &str| desk.run(&format!("--state {place} {line}"));
        assert_eq!(
            run(&format!("context {ADA} --json")).json()["messages"][0]["content"],
            "walrus"
        );
        assert_eq!(run(&format!("tail {ADA} --json")).json()[0]["content"], "walrus");
        assert_eq!(run(&format!("search {ADA} walrus --json")).json()[0]["excerpt"], "walrus");
        assert!(run(&format!("tree {ADA}")).text().contains("Noted."));
        assert_eq!(
            run(&format!("status {ADA} --json")).json()["usage"]["unknown/unknown"]["input"],
            1200
        );
        assert_eq!(run("sessions --all-agents --json").json()["totalCount"], 4);
        assert_eq!(run("sessions --agent support --json").json()["totalCount"], 1);
        assert_eq!(run("sessions cleanup --dry-run --fix-missing --json").json()["afterCount"], 3);
        assert!(run("doctor").text().contains("3 sessions"));
        assert!(run("tail agent:main:nobody").stderr.contains("nor a session under that key"));

        desk.write("export.jsonl", run(&format!("export {ADA}")).text());
        assert_eq!(
            desk.run("tail export.jsonl --json").json(),
            run(&format!("tail {ADA} --json")).json()
        );
        let history = run(&format!("export {ADA} --api openai-completions")).json();
        assert_eq!(history["messages"][1]["content"], "Noted.");
    }
}

#[test]
fn an_erase_says_what_will_go_and_goes_on_only_when_told_to() {
    for place in PLACES {
        let (desk, erase) = (desk_with(place), format!("--state {place} erase {ADA}"));
        for refusal in ["", "n\n", "maybe\n"] {
            let run = answer(&desk, &erase, refusal);
            assert!(
                run.stdout.contains("2 sessions and 2 files") && run.stdout.contains(":thread:7"),
                "{run:?}"
            );
            assert!(run.status == Some(1) && is_stored(&desk, "walrus"));
        }
        assert!(answer(&desk, &erase, "Y\r\n").text().contains("Erased 2 sessions"));
        assert_eq!(["walrus", "penguin"].map(|text| is_stored(&desk, text)), [false, true]);
        assert!(desk.run(&format!("{erase} --yes")).stderr.contains("nothing is stored"));

        let delete = format!("--state {place} agents delete");
        assert!(desk.run(&format!("{delete} suport --yes")).stderr.contains("choose from"));
        assert!(
            answer(&desk, &format!("{delete} support"), "").status == Some(1)
                && is_stored(&desk, "narwhal")
        );
        desk.run(&format!("{delete} support --yes")).text();
        assert_eq!(["narwhal", "penguin"].map(|text| is_stored(&desk, text)), [false, true]);
    }
}

#[test]
fn a_place_that_does_not_exist_is_an_error_and_is_not_created() {
    let desk = Desk::new();
    for line in PLACES.iter().flat_map(|place| {
        ["doctor", "sessions", "status"].map(|job| format!("--state {place} {job}"))
    }) {
        let run = desk.run(&line);
        assert!(run.status == Some(1) && run.stderr.contains("no such f"), "{line}: {run:?}");
    }
    let run = desk.run("doctor --fix");
    assert!(run.status == Some(1) && run.stdout.contains("there is no such folder"), "{run:?}");
    assert!(desk.run("sessions").stderr.contains(".openclaw does not exist"));
    assert!(desk.files("").is_empty());
    assert!(desk.run("--help").text().contains("~/.openclaw"));
}

#[test]
fn a_folder_that_has_only_a_database_points_to_it() {
    let run = desk_with("state.db").run("--state . doctor");
    assert!(run.status == Some(1) && run.stderr.contains("give ./state.db"), "{run:?}");
}

#[test]
fn a_damaged_index_fails_the_doctor_and_a_copy() {
    let desk = desk_with("state.db");
    let path = desk.path("state.db");
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'turnkeep_rows_by_key'";
    let database = rusqlite::Connection::open(&path).unwrap();
    let page: u32 = database.query_row(root, [], |row| row.get(0)).unwrap();
    drop(database);
    let mut bytes = std::fs::read(&path).unwrap();
    let page = &mut bytes[(page as usize - 1) * 2048..][..2048];
    page[page.windows(3).position(|word| word == b"bob").unwrap()] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    assert!(desk.run("--state state.db doctor").stdout.contains("is damaged"));
    assert!(desk.run("copy state.db other.db").stderr.contains("is damaged"));
}
