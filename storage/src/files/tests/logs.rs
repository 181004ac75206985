use super::*;

fn extends(host: &Host, earlier: Position) -> Result<Option<Chunk>, Error> {
    block_on(host.files.read(ReadLog::last(&host.agent, LOG, 1).extending(earlier)))
}

fn locate(host: &Host, session_file: impl AsRef<Path>) -> Option<String> {
    let mut row = row(r#"{"sessionId": "s1"}"#);
    row.set("sessionFile", session_file.as_ref()).unwrap();
    block_on(host.files.locate(Locate::new(&host.agent, &key("main"), &row))).unwrap()
}

#[test]
fn reading_creates_nothing() {
    let host = Host::new();
    assert!(host.rows().unwrap().is_empty() && host.names().is_empty() && host.end().is_none());
    assert!(block_on(host.files.leased(&host.agent)).unwrap().is_empty());
    assert!(block_on(host.files.agents()).unwrap().is_empty());
    assert_eq!(block_on(host.files.salvage_store(&host.agent, SystemTime::now())).unwrap(), None);
    assert_eq!(fs::read_dir(&host.root).unwrap().count(), 0);
}

#[test]
fn an_append_gives_the_position_that_any_reader_finds() {
    let host = Host::new();
    let (lease, mut end) = (host.lease("main"), None);
    for len in [0, 1, 100, 200, 255, 256, 257, 5000, 3] {
        let text: String = ('a'..='z').cycle().take(len).collect();
        let before = end.replace(host.append(&lease, end, &text).unwrap());
        assert_eq!(host.rival().end(), end);
        assert_eq!(host.append(&lease, before, &text).unwrap().len(), end.unwrap().len());
    }
}

#[test]
fn a_log_that_another_program_rewrote_in_place_is_a_conflict() {
    let host = Host::new();
    let lease = host.lease("main");
    let end = host.append(&lease, None, "first\n").unwrap();

    host.put_file(LOG, "first\nsecond\n");
    assert!(extends(&host, end).is_ok());
    for rewritten in ["FIRST\nsecond\n", "FIRST\n", "f\n"] {
        host.put_file(LOG, rewritten);
        assert!(matches!(extends(&host, end), Err(Error::Conflict { .. })));
        assert!(matches!(host.append(&lease, Some(end), "x\n"), Err(Error::Conflict { .. })));
    }
}

#[test]
fn an_edit_that_keeps_the_length_and_the_last_lines_is_noticed() {
    let host = Host::new();
    let filler = "line\n".repeat(500);
    host.put_file(LOG, format!("secret\n{filler}"));
    host.backdate(LOG, Duration::from_secs(5));
    let end = host.end().unwrap();
    host.put_file(LOG, format!("xxxxxx\n{filler}"));
    assert!(matches!(extends(&host, end), Err(Error::Conflict { .. })));
}

#[test]
fn a_replacement_is_fenced_by_position_and_starts_a_generation() {
    let host = Host::new();
    let (lease, temp) = (host.lease("main"), host.files.layout(&host.agent).temp_name());
    let first = host.append(&lease, None, "a\n").unwrap();
    let second = host.append(&lease, Some(first), "b\n").unwrap();
    block_on(host.files.append(Append::new(&lease, &temp, None, b"a\nb\nc\n"))).unwrap();

    let rename = Rename::new(&host.agent, &temp, LOG).with_lease(&lease);
    for stale in [rename, rename.replacing(first)] {
        assert!(matches!(block_on(host.files.rename(stale)), Err(Error::Conflict { .. })));
    }
    let replaced = block_on(host.files.rename(rename.replacing(second))).unwrap();
    assert_eq!(host.end(), Some(replaced));
    assert!(matches!(extends(&host, second), Err(Error::Conflict { .. })));
    block_on(host.files.sync(&lease)).unwrap();
    assert_eq!(host.names(), [LOG]);
}

#[cfg(unix)]
#[test]
fn files_and_folders_are_private() {
    use std::os::unix::fs::PermissionsExt;

    let host = Host::new();
    let lease = host.lease("main");
    host.append(&lease, None, "a\n").unwrap();
    host.patch("main", count_up);
    let mode = |name| fs::metadata(host.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([LOG, LOCK, "sessions.json"].map(mode), [0o600; 3]);
    assert_eq!([".", "..", "../.."].map(mode), [0o700; 3]);
}

#[cfg(unix)]
#[test]
fn no_name_or_link_leads_outside_the_folder() {
    use std::os::unix::fs::symlink;

    let host = Host::new();
    let lease = host.lease("main");
    let outside = host.root.join("outside.jsonl");
    fs::write(&outside, "theirs").unwrap();
    host.patch("main", count_up);
    symlink(&outside, host.path("link.jsonl")).unwrap();
    symlink(&host.root, host.path("up")).unwrap();
    symlink(host.root.join("new.jsonl"), host.path("dangling.jsonl")).unwrap();
    symlink("sessions.json", host.path("store.jsonl")).unwrap();

    let names =
        ["", "../x.jsonl", "../../x.jsonl", "../../../outside.jsonl", "sessions.json", LOCK];
    let links = ["link.jsonl", "up/outside.jsonl", "up/new.jsonl", "dangling.jsonl", "store.jsonl"];
    let others = [outside.to_str().unwrap(), ".sessions.json.locks/store"];
    for name in names.into_iter().chain(links).chain(others) {
        let errors = [
            block_on(host.files.read(ReadLog::last(&host.agent, name, 9))).err(),
            block_on(host.files.append(Append::new(&lease, name, None, b"x"))).err(),
            block_on(host.files.remove(Remove::new(&host.agent, name))).err(),
        ];
        assert!(
            errors.iter().all(|error| matches!(error, Some(Error::InvalidName { .. }))),
            "{name}"
        );
        assert_eq!(locate(&host, name).as_deref(), Some(LOG), "{name}");
    }
    assert!(host.names().is_empty());
}

#[cfg(unix)]
#[test]
fn a_rows_file_is_found_through_links_in_a_sibling_and_after_a_move() {
    let host = Host::new();
    host.put_file("fork.jsonl", "ours");
    host.put_file("../../work/sessions/theirs.jsonl", "theirs");
    std::os::unix::fs::symlink("fork.jsonl", host.path("alias.jsonl")).unwrap();

    let written = host.files.layout(&host.agent).session_file("fork.jsonl");
    assert_eq!(Path::new(&written), host.path("fork.jsonl"));
    for file in [&written, " fork.jsonl ", "alias.jsonl", "/moved/agents/main/sessions/fork.jsonl"]
    {
        assert_eq!(locate(&host, file).as_deref(), Some("fork.jsonl"), "{file}");
    }
    let sibling = host.root.join("agents/work/sessions/theirs.jsonl");
    let name = locate(&host, &sibling).unwrap();
    let chunk = block_on(host.files.read(ReadLog::last(&host.agent, &name, 9))).unwrap().unwrap();
    assert_eq!(chunk.bytes(), b"theirs");
    assert_eq!(Path::new(&host.files.layout(&host.agent).session_file(&name)), sibling);
}

#[test]
fn any_one_file_can_be_read_where_it_lies() {
    let host = Host::new();
    fs::write(host.root.join("notes.txt"), "abc").unwrap();
    let (files, name) = Files::beside(host.root.join("notes.txt")).unwrap();
    let chunk = block_on(files.read(ReadLog::range(&host.agent, &name, 1..99))).unwrap().unwrap();
    assert_eq!((chunk.offset(), chunk.bytes()), (1, &b"bc"[..]));
    assert_eq!(fs::read_dir(&host.root).unwrap().count(), 1);
    assert!(matches!(Files::beside(host.root.join("missing")), Err(Error::Io { .. })));
}

#[test]
fn a_template_places_each_agents_store() {
    let host = Host::new();
    let files =
        host.files.clone().with_store_template("~/kept/{agentId}-rows.json", Some(&host.root));
    let host = Host { files: files.unwrap(), agent: AgentId::new("work"), ..host };
    host.patch("main", count_up);

    assert!(host.root.join("kept/work-rows.json").is_file());
    assert_eq!(block_on(host.files.agents()).unwrap(), [AgentId::new("work")]);
    assert!(matches!(host.files.with_store_template("~/x.json", None), Err(Error::Refused { .. })));
}
