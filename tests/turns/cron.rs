use turnkeep::{AgentId, Message, SessionKey, TurnReport, Usage};

use crate::folder::*;
use crate::harness::*;

/// Gives the key of the run's own row.
fn run(host: &Host, job: &str, input_tokens: u64) -> (SessionKey, TurnReport) {
    let agent = AgentId::default();
    let mut turn = block_on(host.sessions.begin_cron_run(&agent, job)).unwrap();
    let key = SessionKey::cron_run(&agent, job, turn.session_id());
    block_on(turn.append(Message::user("Report"))).unwrap();
    assert_eq!(texts(&host.prepare(&mut turn)), ["Report"]);
    let reply = Message::assistant("Done").with_usage(Usage::new(input_tokens, 5));
    block_on(turn.append(reply)).unwrap();
    (key, block_on(turn.finish()).unwrap())
}

#[test]
fn each_run_keeps_its_own_transcript_and_counters_and_only_the_jobs_preferences() {
    let host = Host::new("{}");
    let (first, report) = run(&host, "tides", 100);
    block_on(host.sessions.update_row(report.key(), |row| {
        row.set_label(Some("Tides"));
        row.set("lastTo", "someone")
    }))
    .unwrap();
    let (second, _) = run(&host, "tides", 200);

    let rows = [&first, &second, report.key()].map(|key| stored_row(&host, key));
    assert_eq!(rows.each_ref().map(|row| row.input_tokens()), [100, 200, 200].map(Some));
    assert_eq!((rows[1].label(), rows[1].contains("lastTo")), (Some("Tides"), false));
    assert_eq!(host.history(&first), ["Report", "Done"]);
}

#[test]
fn runs_past_their_retention_go() {
    for job in ["tides", "reports:daily"] {
        let host = Host::new("{}");
        run(&host, job, 1);
        host.clock.advance(23 * HOUR);
        let (young, _) = run(&host, job, 1);
        host.clock.advance(2 * HOUR);
        let (newest, report) = run(&host, job, 1);

        assert_eq!(stored_keys(&host), [report.key(), &young, &newest].map(SessionKey::rest));
        assert_eq!((count_files(&host, ".deleted."), report.maintenance().len()), (1, 1));
    }
}

#[test]
fn runs_stay_when_retention_is_off() {
    let host = Host::new("{cron: {sessionRetention: false}}");
    run(&host, "tides", 1);
    host.clock.advance(100 * HOUR);
    run(&host, "tides", 1);
    assert_eq!(stored_keys(&host).len(), 3);
}

#[test]
fn erasing_a_job_takes_its_runs_and_no_other_jobs() {
    let host = Host::new("{}");
    let (kept, other) = run(&host, "reports", 1);
    run(&host, "reports:daily", 1);
    let (_, report) = run(&host, "reports:daily", 1);
    block_on(host.sessions.erase(report.key())).unwrap();

    assert_eq!(stored_keys(&host), [other.key().rest(), kept.rest()]);
    assert_eq!(host.files().len(), 1);
}

#[test]
fn a_job_and_its_last_run_share_a_transcript_until_both_are_reset() {
    for job_goes_first in [true, false] {
        let host = Host::new("{}");
        let (run, report) = run(&host, "tides", 1);
        let (first, second) =
            if job_goes_first { (report.key(), &run) } else { (&run, report.key()) };
        block_on(host.sessions.reset(first)).unwrap();
        assert_eq!(host.history(second), ["Report", "Done"]);
        block_on(host.sessions.reset(second)).unwrap();
        assert_eq!(count_files(&host, ".reset."), 1);
    }
}

#[test]
fn warn_mode_only_reports_the_runs_past_their_retention() {
    let host = Host::new("{session: {maintenance: {mode: 'warn'}}}");
    run(&host, "tides", 1);
    host.clock.advance(25 * HOUR);
    let (_, report) = run(&host, "tides", 1);
    let warning = &report.maintenance()[0];
    assert_eq!((warning.is_applied(), warning.plan().rows().len()), (false, 1));
    assert_eq!((stored_keys(&host).len(), count_files(&host, ".deleted.")), (3, 0));
}
