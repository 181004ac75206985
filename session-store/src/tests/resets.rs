use super::*;

const DAILY: Start = Start::RolledOver(ResetReason::Daily);
const IDLE: Start = Start::RolledOver(ResetReason::Idle);

fn mira() -> Inbound {
    Inbound::direct("telegram", "5550101")
}

fn heartbeat() -> Inbound {
    Inbound::without_peer("heartbeat").with_system_event(true)
}

fn with_rule(rule: ResetRule) -> Gateway {
    Gateway::new(SessionSettings::openclaw().with_reset(rule))
}

#[test]
fn heartbeats_neither_keep_a_session_fresh_nor_end_it() {
    let mut gateway = with_rule(ResetRule::idle(Duration::from_hours(1)));
    gateway.receive(&mira());
    for _ in 0..100 {
        let opening = gateway.later(30).receive(&heartbeat());
        assert!(opening.started() == Start::Continued && !opening.discards_system_events());
    }
    let opening = gateway.receive(&mira());
    assert!(opening.started() == IDLE && opening.discards_system_events());
}

#[test]
fn a_heartbeat_does_not_drag_an_old_rows_start_along() {
    let mut gateway = Gateway::new(SessionSettings::openclaw());
    let noon = epoch::millis(gateway.now);
    gateway.store.insert(
        gateway.key_of(&mira()),
        row(&format!(r#"{{"sessionId":"old","updatedAt":{noon}}}"#)),
    );
    gateway.at("2026-06-14T09:00:00Z").receive(&heartbeat());
    assert_eq!(gateway.receive(&mira()).started(), DAILY);
}

#[test]
fn the_header_of_another_session_is_no_guide_to_the_start() {
    let (key, now) = (SessionKey::new("agent:main:main"), time("2026-06-13T12:00:00Z"));
    let old = row(&format!(r#"{{"sessionId":"s","updatedAt":{}}}"#, epoch::millis(now)));
    let start_given = |header_id| {
        OpenInput::new(&key, Some(&old), id("new"), now)
            .with_inbound(&mira())
            .with_header(header_id, time("2026-06-01T00:00:00Z"))
            .open(&SessionSettings::openclaw(), &FixedOffset::UTC)
            .started()
    };
    assert_eq!((start_given("s"), start_given("other")), (DAILY, Start::Continued));
}

#[test]
fn a_grace_period_lets_a_live_chat_run_past_the_reset_hour() {
    let mut gateway =
        Gateway::new(SessionSettings::openclaw().with_reset_grace(Duration::from_mins(15)));
    gateway.at("2026-06-14T03:59:00Z").receive(&mira());
    assert_eq!(gateway.later(2).receive(&mira()).started(), Start::Continued);
    assert_eq!(gateway.later(15).receive(&mira()).started(), Start::Continued);
    assert_eq!(gateway.later(16).receive(&mira()).started(), DAILY);
}

#[test]
fn a_clock_that_steps_back_ends_no_session() {
    let mut gateway = with_rule(ResetRule::daily(4).with_idle(Duration::from_hours(1)));
    gateway.receive(&mira());
    assert_eq!(gateway.at("2026-06-01T12:00:00Z").receive(&mira()).started(), Start::Continued);
}

#[test]
fn the_announced_reset_is_when_it_happens_and_comes_once_a_day_across_clock_changes() {
    let zones = [
        ("America/New_York", "2026-03-06T12:00:00Z"),
        ("America/New_York", "2026-10-30T12:00:00Z"),
        ("America/Santiago", "2026-09-04T12:00:00Z"),
        ("Australia/Lord_Howe", "2026-10-02T01:00:00Z"),
    ];
    for ((zone, from), hour) in
        zones.into_iter().flat_map(|zone| (0..4).map(move |hour| (zone, hour)))
    {
        let mut gateway =
            Gateway { zone: NamedZone::new(zone), ..with_rule(ResetRule::daily(hour)) };
        gateway.at(from).receive(&mira());
        for day in 0..4 {
            let (key, previous) = (gateway.key_of(&mira()), gateway.now);
            let next =
                gateway.settings.next_reset(&key, gateway.row_of(&mira()), previous, &gateway.zone);
            let at = next.unwrap().at();
            let hours = at.duration_since(previous).unwrap().as_secs() / 3600;
            assert!(day == 0 || (23..=25).contains(&hours), "{zone} at {hour}: {hours} hours");
            gateway.now = at - Duration::from_millis(1);
            assert_eq!(gateway.receive(&mira()).started(), Start::Continued);
            gateway.now = at;
            assert_eq!(gateway.receive(&mira()).started(), DAILY);
        }
    }
}

#[test]
fn a_session_that_never_expires_has_no_next_reset() {
    let mut gateway = with_rule(ResetRule::never());
    let row = gateway.receive(&mira()).into_row();
    assert_eq!(
        gateway.settings.next_reset(&gateway.key_of(&mira()), &row, gateway.now, &gateway.zone),
        None
    );
    assert_eq!(gateway.later(9_000_000).receive(&mira()).started(), Start::Continued);
}

#[test]
fn only_an_authorised_person_can_type_a_reset() {
    let mut gateway = Gateway::new(SessionSettings::openclaw());
    let command = mira().with_text("/NEW Plan the crossing");
    gateway.receive(&mira());
    assert_eq!(gateway.receive(&command).started(), Start::Continued);
    let command = command.with_authorized(true);
    assert_eq!(
        gateway.receive(&command.clone().with_system_event(true)).started(),
        Start::Continued
    );
    let opening = gateway.receive(&command);
    assert_eq!(opening.started(), Start::RolledOver(ResetReason::Trigger));
    assert_eq!(opening.text_after_trigger(), Some("Plan the crossing"));
}

#[test]
fn a_reset_leaves_a_muted_session_muted() {
    let mut gateway = Gateway::new(SessionSettings::openclaw());
    let mut muted = gateway.receive(&mira()).into_row();
    muted.set("sendPolicy", SendPolicy::Deny).unwrap();
    gateway.store.insert(gateway.key_of(&mira()), muted);
    let opening = gateway.later(24 * 60).receive(&mira());
    assert_eq!((opening.started(), opening.row().send_policy()), (DAILY, Some(SendPolicy::Deny)));
}

#[test]
fn a_row_with_an_unsafe_id_gets_a_session_and_keeps_its_other_fields() {
    let mut gateway = Gateway::new(SessionSettings::openclaw());
    gateway.store.insert(gateway.key_of(&mira()), row(r#"{"sessionId":"../x","label":"Home"}"#));
    let opening = gateway.receive(&mira());
    assert_eq!((opening.new_transcript(), opening.row().label()), (Some("s1.jsonl"), Some("Home")));
}

#[test]
fn a_thread_forks_once_and_a_topic_never() {
    let mut gateway = Gateway::new(SessionSettings::openclaw());
    let group = Inbound::group("telegram", "-100");
    let thread = group.clone().with_thread("7");
    assert_eq!(gateway.settings.route(&thread).parent().unwrap().key(), &gateway.key_of(&group));
    assert!(gateway.receive(&thread).wants_fork());
    assert!(!gateway.receive(&thread).wants_fork());
    assert!(!gateway.later(24 * 60).receive(&thread).wants_fork());
    let topic = gateway.receive(&group.with_topic(42));
    assert_eq!((topic.wants_fork(), topic.new_transcript()), (false, Some("s4-topic-42.jsonl")));
}
