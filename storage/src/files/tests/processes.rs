//! Tests that run this test program again, as other processes.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

use super::*;

const WORKERS: u64 = 4;
const ROUNDS: u64 = 25;

/// In a child of [`spawn`], the host that it should use.
fn as_child() -> Option<Host> {
    std::env::var_os("TURNKEEP_TEST_CHILD_ROOT").map(|root| Host::at(Path::new(&root)))
}

/// Runs the current test again in a child, after the shell commands in `limits`.
fn spawn(host: &Host, limits: &str) -> Child {
    Command::new("sh")
        .args(["-ec", &format!("{limits}\nexec \"$@\""), "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env("TURNKEEP_TEST_CHILD_ROOT", &host.root)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn join(child: Child) {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_killed_holder_frees_its_lease_and_its_lock_at_once() {
    if let Some(host) = as_child() {
        let (lease, _abandoned) = (host.lease("main"), host.lease("never-again"));
        host.append(&lease, None, "acknowledged\n").unwrap();
        println!("holding");
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        return;
    }
    let host = Host::new().impatient();
    let mut child = spawn(&host, "");
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("holding")));
    assert!(matches!(host.try_lease("main"), Err(Error::Busy { .. })));

    child.kill().unwrap();
    child.wait().unwrap();
    assert!(block_on(host.files.leased(&host.agent)).unwrap().is_empty());
    assert!(!block_on(host.files.list(&host.agent)).unwrap().iter().any(LogInfo::is_locked));
    host.append(&host.lease("main"), host.end(), "next\n").unwrap();
    assert_eq!(host.text(LOG), "acknowledged\nnext\n");

    let restarted = host.rival();
    restarted.release(restarted.lease("other"));
    let two_living_holders =
        || fs::read_dir(host.path(".sessions.json.locks")).unwrap().count() == 2;
    eventually(two_living_holders);
}

#[test]
fn processes_that_patch_one_store_lose_no_update() {
    if let Some(host) = as_child() {
        for _ in 0..ROUNDS {
            host.patch("shared", count_up);
            host.patch(&format!("own:{}", std::process::id()), count_up);
        }
        return;
    }
    let host = Host::new();
    (0..WORKERS).map(|_| spawn(&host, "")).collect::<Vec<_>>().into_iter().for_each(join);
    let counts: Vec<u64> =
        host.rows().unwrap().iter().map(|row| row.row().get("count").unwrap()).collect();
    assert_eq!(counts, [WORKERS * ROUNDS, ROUNDS, ROUNDS, ROUNDS, ROUNDS]);
}

#[test]
fn processes_that_share_a_key_append_one_at_a_time() {
    if let Some(host) = as_child() {
        for _ in 0..ROUNDS {
            let lease = host.lease("main");
            let opened = host.append(&lease, host.end(), "(").unwrap();
            host.append(&lease, Some(opened), ")").unwrap();
        }
        return;
    }
    let host = Host::new();
    (0..WORKERS).map(|_| spawn(&host, "")).collect::<Vec<_>>().into_iter().for_each(join);
    assert_eq!(host.text(LOG), "()".repeat((WORKERS * ROUNDS) as usize));
}

#[test]
fn a_write_past_the_file_size_limit_changes_nothing_and_the_next_one_works() {
    if let Some(host) = as_child() {
        let (lease, too_long) = (host.lease("main"), "x".repeat(100_000));
        assert!(matches!(host.append(&lease, None, &too_long), Err(Error::Io { .. })));
        let end = host.append(&lease, None, "a\n").unwrap();
        assert!(matches!(host.append(&lease, Some(end), &too_long), Err(Error::Io { .. })));
        assert_eq!(host.end(), Some(end));
        host.append(&lease, Some(end), "b\n").unwrap();

        host.patch("main", count_up);
        let huge = RowChange::put(key("huge"), None, row(&format!(r#"{{"label": "{too_long}"}}"#)));
        assert!(matches!(host.swap(&[huge]), Err(Error::Io { .. })));
        return host.patch("main", count_up);
    }
    let host = Host::new();
    join(spawn(&host, "trap '' XFSZ; ulimit -f 16"));
    assert_eq!(host.text(LOG), "a\nb\n");
    assert_eq!(host.text("sessions.json"), "{\n  \"agent:main:main\": {\n    \"count\": 2\n  }\n}");
    assert_eq!(host.names(), [LOG]);
}

#[test]
fn a_thousand_leases_with_their_locks_fit_in_512_descriptors() {
    if let Some(host) = as_child() {
        let begin = |index| {
            let (lease, log) = (host.lease(&format!("hook:{index}")), format!("{index}.jsonl"));
            let end = block_on(host.files.append(Append::new(&lease, &log, None, b"a"))).unwrap();
            block_on(host.files.append(Append::new(&lease, &log, Some(end), b"b"))).unwrap();
            lease
        };
        let leases: Vec<_> = (0..1000).map(begin).collect();
        assert!(block_on(host.files.stale_locks(&host.agent, host.settings)).unwrap().is_empty());
        assert!(block_on(host.files.list(&host.agent)).unwrap().iter().all(LogInfo::is_locked));
        return leases.into_iter().for_each(|lease| host.release(lease));
    }
    let host = Host::new();
    join(spawn(&host, "ulimit -n 512"));
    let logs = block_on(host.files.list(&host.agent)).unwrap();
    assert_eq!(logs.iter().filter(|log| log.size() == 2 && !log.is_locked()).count(), 1000);
}
