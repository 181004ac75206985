//! Files as they really come, and requests that cannot be met.

use serde_json::Value;

use crate::desk::{CONFIG, Desk, STORE, column, sample};

const READERS: [&str; 6] = [
    "context FILE",
    "context FILE --json",
    "context FILE --api anthropic-messages",
    "tail FILE -n 99",
    "tree FILE",
    "search FILE peas",
];

fn on(command: &str, file: &str) -> String {
    command.replace("FILE", file)
}

#[test]
fn what_is_not_a_transcript_is_refused_by_name() {
    let desk = Desk::with_samples();
    desk.write("picture.png", b"\x89PNG\r\n\x1a\n\0\0\xff");
    for command in READERS {
        for (file, cause) in [
            ("missing.jsonl", "missing.jsonl: "),
            (".openclaw", ".openclaw: this is a folder"),
            (STORE, "sessions.json: not a transcript"),
            ("picture.png", "picture.png: not a transcript"),
        ] {
            assert_eq!(desk.run(&on(command, file)).fails_with(cause).stdout, "");
        }
    }
}

#[test]
fn damage_is_read_around_reported_and_left_as_it_is() {
    let desk = Desk::with_samples();
    let damaged = sample("transcript.jsonl")
        .replace("{\"type\":\"custom\",", "\0\0garbled\n{\"type\":\"custom\",");
    desk.write("damaged.jsonl", damaged + "{\"type\":\"mess");
    let before = desk.files("");
    for command in READERS {
        let run = desk.run(&on(command, "damaged.jsonl"));
        assert_eq!(run.text(), desk.run(&on(command, "chat.jsonl")).text());
        assert_eq!(run.stderr.matches("warning: damaged.jsonl: ").count(), 2, "{command}: {run:?}");
    }
    assert_eq!(desk.files(""), before);
}

#[test]
fn an_empty_file_is_an_empty_conversation_with_a_warning() {
    let desk = Desk::new();
    desk.write("empty.jsonl", "");
    let run = desk.run("tail empty.jsonl --json");
    assert_eq!(run.text(), "[]\n");
    assert_eq!(run.stderr, "turnkeep: warning: empty.jsonl: the file is empty\n");
}

#[test]
fn files_saved_on_windows_read_as_the_clean_ones() {
    let (clean, saved) = (Desk::with_samples(), Desk::new());
    for name in ["chat.jsonl", STORE, CONFIG] {
        let text = clean.read(name).replace("  }\n}", "  },\n}").replace('\n', "\r\n");
        saved.write(name, format!("\u{feff}{text}\r\n"));
    }
    for command in
        READERS.into_iter().chain(["status main --json"]).map(|line| on(line, "chat.jsonl"))
    {
        let run = saved.run(&command);
        assert_eq!((run.text(), run.stderr.as_str()), (clean.run(&command).text(), ""));
    }
    let keys =
        |desk: &Desk| -> Value { column(&desk.run("sessions --json").json()["sessions"], "key") };
    assert_eq!(keys(&saved), keys(&clean));
}

#[cfg(target_os = "linux")]
#[test]
fn a_transcript_may_have_any_name_be_a_link_or_lie_in_a_read_only_folder() {
    use std::ffi::OsStr;
    use std::fs;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use crate::desk::Run;

    let desk = Desk::with_samples();
    let names = [
        &b"sessions.json"[..],
        b"old.lock",
        b".hidden",
        b"back\\slash",
        b"-n 1",
        b"caf\xe9",
        b"link",
    ];
    let paths = names.map(|name| std::path::Path::new("shelf").join(OsStr::from_bytes(name)));
    let (link, copies) = paths.split_last().unwrap();
    copies.iter().for_each(|path| desk.write(path, sample("transcript.jsonl")));
    symlink("../chat.jsonl", desk.path(link)).unwrap();
    let set_mode =
        |mode| fs::set_permissions(desk.path("shelf"), PermissionsExt::from_mode(mode)).unwrap();
    set_mode(0o555);
    let before = desk.files("");
    for command in ["context FILE --json", "search FILE peas"] {
        let expected = desk.run(&on(command, "chat.jsonl"));
        for path in &paths {
            let words = command
                .split(' ')
                .map(|word| if word == "FILE" { path.as_os_str() } else { word.as_ref() });
            assert_eq!(Run::of(&mut desk.command(words)).text(), expected.text());
        }
    }
    assert_eq!(desk.files(""), before);
    set_mode(0o755);
}

#[test]
fn an_unparsable_store_is_named_with_the_position_and_never_overwritten() {
    let desk = Desk::new();
    for (content, position) in
        [("", "sessions.json:1:"), ("{\n  \"agent:main:main\": {", "sessions.json:2:")]
    {
        desk.write(STORE, content);
        for command in [
            "sessions",
            "status",
            "status main",
            "sessions cleanup --enforce",
            "copy .openclaw new",
        ] {
            desk.run(command).fails_with(position);
            assert_eq!(desk.read(STORE), content);
        }
    }
}

#[test]
fn a_bad_config_is_named_by_key_and_stops_only_the_commands_that_need_it() {
    let desk = Desk::with_samples();
    desk.write(CONFIG, "{ session: { maintenance: { pruneAfter: 'soon' } } }");
    for command in ["sessions", "sessions cleanup", "status", "doctor --fix"] {
        desk.run(command).fails_with("session.maintenance.pruneAfter");
    }
    desk.run("context chat.jsonl --json").text();
}

#[test]
fn a_slip_on_the_command_line_is_one_line_that_names_it() {
    let desk = Desk::with_samples();
    desk.write("latin.txt", b"caf\xe9");
    let before = desk.files("");
    for (line, cause) in [
        ("contxt chat.jsonl", "'context'"),
        ("context", "<FILE|KEY>"),
        ("context chat.jsonl --api claude", "anthropic-messages"),
        ("context chat.jsonl --window 9000", "--api"),
        ("context chat.jsonl --api openai-responses --window 0", "window of 0"),
        ("tail chat.jsonl -n many", "'many'"),
        ("search chat.jsonl", "<QUERY>"),
        ("tokens --encoding p50k", "o200k, cl100k"),
        ("tokens latin.txt", "UTF-8"),
        ("tokens missing.txt", "missing.txt"),
        ("sessions --limit 0", "or `all`"),
        ("sessions --active soon", "--active"),
        ("sessions --agent nobody", "choose from main, work"),
        ("sessions cleanup --agent ???", "no agent \"???\""),
        ("sessions --agent main cleanup --all-agents", "only one of"),
        ("sessions --limit 1 cleanup", "not a cleanup"),
        ("sessions cleanup --config missing.json", "missing.json"),
        ("sessions --store nowhere/sessions.json", "no such store"),
        ("doctor --fix --store chat.jsonl", "is a transcript"),
        ("status agent:main:nobody", "no session under the key"),
    ] {
        assert_eq!(desk.run(line).fails_with(cause).stdout, "", "{line}");
    }
    assert_eq!(desk.files(""), before);
}
