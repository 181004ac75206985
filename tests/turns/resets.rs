use std::fs;
use std::time::SystemTime;

use turnkeep::session_store::ResetReason::{Daily, Idle, Trigger};
use turnkeep::session_store::{OverrideSource, SendPolicy};
use turnkeep::{Inbound, Start};

use crate::folder::*;
use crate::harness::*;
use crate::watched::Watched;

fn at(instant: &str) -> SystemTime {
    instant.parse::<jiff::Timestamp>().unwrap().try_into().unwrap()
}

/// Each turn moves the clock on by a second first.
fn start_after(host: &Host, instant: &str) -> Start {
    host.clock.set(at(instant));
    host.say("Hello").1.started()
}

fn heartbeat(host: &Host) -> Start {
    host.say_as(&sender().with_heartbeat(true), "Ping").1.started()
}

#[test]
fn a_reset_hour_that_the_clocks_skip_comes_an_hour_later() {
    let host = Host::new("{session: {timeZone: 'America/New_York', reset: {atHour: 2}}}");
    start_after(&host, "2026-03-07T02:30-05:00");
    let next = block_on(host.sessions.status(&sender_key())).unwrap().unwrap().next_reset();
    assert_eq!(next.unwrap().at(), at("2026-03-08T03:00-04:00"));
    assert_eq!(start_after(&host, "2026-03-08T01:59-05:00"), Start::Continued);
    assert_eq!(start_after(&host, "2026-03-08T03:00-04:00"), Start::RolledOver(Daily));
    assert_eq!(start_after(&host, "2026-03-09T01:59-04:00"), Start::Continued);
    assert_eq!(start_after(&host, "2026-03-09T02:00-04:00"), Start::RolledOver(Daily));
}

#[test]
fn a_reset_hour_that_the_clocks_repeat_counts_once() {
    let host = Host::new("{session: {timeZone: 'America/New_York', reset: {atHour: 1}}}");
    start_after(&host, "2026-11-01T00:30-04:00");
    assert_eq!(start_after(&host, "2026-11-01T01:00-04:00"), Start::RolledOver(Daily));
    assert_eq!(start_after(&host, "2026-11-01T01:30-05:00"), Start::Continued);
    assert_eq!(start_after(&host, "2026-11-02T00:59-05:00"), Start::Continued);
    assert_eq!(start_after(&host, "2026-11-02T01:00-05:00"), Start::RolledOver(Daily));
}

#[test]
fn background_work_neither_ends_a_session_nor_keeps_it_fresh() {
    let host = Host::new("{session: {reset: {mode: 'idle', idleMinutes: 60}}}");
    host.say("Hello");
    for _ in 0..3 {
        host.clock.advance(40 * MINUTE);
        assert_eq!(heartbeat(&host), Start::Continued);
        block_on(block_on(host.sessions.begin_key(&sender_key())).unwrap().finish()).unwrap();
    }
    let turn = host.begin();
    assert_eq!((turn.started(), turn.discards_system_events()), (Start::RolledOver(Idle), true));
    assert_eq!(count_files(&host, ".reset."), 1);
}

#[test]
fn a_grace_period_lets_a_chat_run_past_the_reset_hour() {
    let host = Host::new("{session: {reset: {}, resetGraceMinutes: 15}}");
    start_after(&host, "2026-06-16T03:59Z");
    assert_eq!(start_after(&host, "2026-06-16T04:10Z"), Start::Continued);
    assert_eq!(start_after(&host, "2026-06-16T04:20Z"), Start::Continued);
    assert_eq!(start_after(&host, "2026-06-16T04:36Z"), Start::RolledOver(Daily));
}

#[test]
fn a_clock_that_steps_back_ends_no_session() {
    let host = Host::new("{session: {reset: {idleMinutes: 5}}}");
    host.say("Hello");
    assert_eq!(start_after(&host, "2026-06-01T12:00Z"), Start::Continued);
}

#[test]
fn a_channels_rule_beats_a_types_rule_which_beats_the_general_one() {
    let host = Host::new(
        "{session: {reset: {idleMinutes: 10}, resetByType: {group: {idleMinutes: 100}},
          resetByChannel: {slack: {mode: 'idle', idleMinutes: 1000}}}}",
    );
    let chats = [sender(), Inbound::group("telegram", "1"), Inbound::group("slack", "1")];
    let ends_after = |minutes: u32| {
        host.clock.advance(minutes * MINUTE);
        chats.each_ref().map(|chat| host.say_as(chat, "Hi").1.started() == Start::RolledOver(Idle))
    };
    ends_after(0);
    assert_eq!(ends_after(11), [true, false, false]);
    assert_eq!(ends_after(101), [true, true, false]);
    assert_eq!(ends_after(1001), [true, true, true]);
}

#[test]
fn only_an_authorised_persons_whole_command_is_a_trigger() {
    let host = Host::new("{}");
    host.say("Hello");
    for (inbound, text) in [
        (sender().with_authorized(false), "/new"),
        (sender().with_system_event(true), "/new"),
        (sender(), "/newer"),
        (sender(), "/reset soft please"),
    ] {
        assert_eq!(host.say_as(&inbound, text).1.started(), Start::Continued, "{text}");
    }
    assert_eq!(host.say(" /RESET now").1.started(), Start::RolledOver(Trigger));
}

#[test]
fn a_console_that_reconnects_may_send_once_into_an_expired_session() {
    let host = Host::new("{session: {dmScope: 'main', reset: {}}}");
    let (_, first) = host.say("Hello");
    host.clock.advance(24 * HOUR);
    let console = Inbound::without_peer("console");
    let resume = console.clone().with_resume(first.session_id().clone());
    assert_eq!(host.say_as(&resume, "Back").1.started(), Start::Continued);
    assert_eq!(host.say_as(&console, "And?").1.started(), Start::RolledOver(Daily));
}

#[test]
fn a_session_that_a_providers_program_holds_expires_only_by_a_written_rule() {
    for (config, start) in
        [("{}", Start::Continued), ("{session: {reset: {}}}", Start::RolledOver(Daily))]
    {
        let host = Host::new(config);
        write_store(&host, include_str!("../samples/sessions.json"));
        host.clock.advance(24 * HOUR);
        let room = Inbound::channel("matrix", "!AbCdEf:example.org");
        assert_eq!(block_on(host.sessions.begin(&room)).unwrap().started(), start);
    }
}

#[test]
fn an_old_row_takes_its_start_from_the_transcript_whatever_touches_it_first() {
    let touches: [fn(&Host); 3] = [
        |_| {},
        |host| assert_eq!(heartbeat(host), Start::Continued),
        |host| drop(block_on(host.sessions.update_row(&sender_key(), |_| Ok(()))).unwrap()),
    ];
    for touch in touches {
        let host = Host::new("{session: {reset: {}}}");
        plant(&host, HEADER.replace("06-15", "06-14") + "\n");
        touch(&host);
        let next = block_on(host.sessions.status(&sender_key())).unwrap().unwrap().next_reset();
        assert_eq!(next.unwrap().at(), at("2026-06-15T04:00Z"));
        assert_eq!(host.begin().started(), Start::RolledOver(Daily));
    }
}

#[test]
fn a_header_of_another_session_or_with_no_time_does_not_date_an_old_row() {
    let other = HEADER.replace("06-15", "06-14").replace("s1", "s0");
    for header in [other, HEADER.replace("2026-06-15T11:00:00.000Z", "soon")] {
        let host = Host::new("{session: {reset: {}}}");
        plant(&host, header + "\n");
        assert_eq!(host.begin().started(), Start::Continued);
    }
}

#[test]
fn a_reset_keeps_what_a_person_chose_and_drops_what_the_host_fell_back_on() {
    for (source, is_kept) in [(OverrideSource::User, true), (OverrideSource::Auto, false)] {
        let host = Host::new("{}");
        host.say("Hello");
        block_on(host.sessions.update_row(&sender_key(), |row| {
            row.set_label(Some("Garden"));
            row.set_thinking_level(Some("high"));
            row.set_elevated_level(Some("on"));
            row.set_send_policy(Some(SendPolicy::Deny));
            row.set_model_override("acme", "sage", source);
            row.set_auth_profile_override("acme:home", source);
            Ok(())
        }))
        .unwrap();
        block_on(host.sessions.reset(&sender_key())).unwrap();

        let row = stored_row(&host, &sender_key());
        assert_eq!((row.label(), row.thinking_level()), (Some("Garden"), Some("high")));
        assert_eq!((row.send_policy(), row.elevated_level()), (Some(SendPolicy::Deny), None));
        assert_eq!(row.model_override(), is_kept.then_some("sage"));
        assert_eq!(row.auth_profile_override(), is_kept.then_some("acme:home"));
        assert_eq!((row.total_tokens(), row.delivery().unwrap().to()), (Some(0), "5550101"));
    }
}

#[test]
fn a_reset_archives_the_transcripts_that_successors_replaced_too() {
    let host = Host::new("{agents: {defaults: {compaction: {truncateAfterCompaction: true}}}}")
        .window(4096);
    (0..20).for_each(|number| drop(host.say(&prose(number, 300))));
    let transcripts = host.files().len();
    block_on(host.sessions.reset(&sender_key())).unwrap();

    assert!(transcripts > 2);
    assert_eq!((count_files(&host, ".reset."), host.files().len()), (transcripts, transcripts));
}

#[test]
fn an_archive_that_could_not_be_made_is_reported_and_made_by_the_next_turn() {
    let mut host = Host::new("{}");
    let (_, first) = host.say("Hello");
    Watched::install(&mut host).refuse_renames();
    let (prompt, report) = host.say("/new Again");
    assert_eq!((texts(&prompt).len(), report.setbacks().len()), (1, 1));
    assert!(fs::exists(first.transcript()).unwrap());

    host.restart();
    assert!(host.say("/new And again").1.setbacks().is_empty());
    assert_eq!((count_files(&host, ".reset."), host.files().len()), (2, 3));
    assert!(!stored_row(&host, &sender_key()).contains("turnkeepUnarchived"));
}
