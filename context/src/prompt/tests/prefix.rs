use std::collections::HashSet;

use super::*;

fn compact(session: &mut Session) {
    let millis = session.now.duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
    let summary = json!({"role": "compactionSummary", "summary": "Earlier.", "timestamp": millis});
    let summary = serde_json::from_str(&summary.to_string()).unwrap();
    session.items.drain(..session.items.len() / 2);
    session.items.insert(0, Item::new(format!("c{millis}").into(), summary));
}

/// Something that can happen between two requests.
fn happen(session: &mut Session, random: &mut fastrand::Rng) {
    match random.u8(..40) {
        0 => compact(session),
        1 => session.items.truncate(session.items.len().saturating_sub(3)),
        2 => session.store(Some(CutRecord::exclude(format!("e{}", random.u8(..40)).into()))),
        3 => drop(session.reduce(Reduction::Tokens(random.u64(..3000)))),
        4 => drop(session.reduce(Reduction::RefusedImage)),
        5 => drop(session.append(Message::user("Are you there?"))),
        6 => {
            let reminder = [Message::user("A reminder.")];
            session.request = session.request.clone().with_one_off_messages(reminder);
        }
        7..=20 => {
            session.reply(Message::assistant("Done.").with_usage(Usage::new(900, 9)));
            session.finish();
            session.wait_minutes(random.u64(..8));
            session.append(if random.bool() {
                photo(random.usize(..9000))
            } else {
                Message::user("On.")
            });
        }
        _ => drop(session.read(random.usize(..9000))),
    }
}

#[test]
fn each_request_extends_the_last_unless_the_report_names_the_reason() {
    let mut seen = HashSet::new();
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let api = Api::ALL[seed as usize % Api::ALL.len()];
        let model =
            Model::new(api, "model", random.u64(2048..12_000)).with_max_request_bytes(40_000);
        let mode = if seed % 3 == 0 { PruningMode::Off } else { PruningMode::AllModels };
        let settings = (pruning().with_mode(mode))
            .with_min_prunable_tool_chars(4000)
            .with_images_held_until_cold(random.bool())
            .with_pressure_ratio(0.5 + random.f64());
        let mut session = Session::new(model, settings);
        session.append(Message::user("Begin."));
        let mut last = contents(&session.send());

        for step in 0..40 {
            session.request = session.request.clone().with_one_off_messages([]);
            happen(&mut session, &mut random);
            let warm = session.shape();
            if random.u8(..4) == 0 {
                session.restart();
            }
            let prompt = session.send();
            let (sent, change) = (contents(&prompt), prefix_change(&prompt));
            let place = format!("seed {seed}, step {step}, {change:?}");

            assert_eq!(sent.starts_with(&last), change.is_none(), "{place}");
            assert!(sent == contents(&warm.prompt), "a restart changed the prompt: {place}");
            assert_eq!(
                (change, prompt.report().size()),
                (prefix_change(&warm.prompt), warm.size())
            );
            let retry = session.shape();
            assert!(contents(&retry.prompt) == sent && retry.record.is_none(), "{place}");
            seen.extend(change);
            last = sent;
        }
    }
    use {CutReason::*, PrefixChange as Change};
    let cuts =
        [Excluded, RefusedImage, ByteLimit, Trimmed, Cleared, OldMedia, ResultTotal, Overflow];
    let others = [Change::Compaction, Change::History, Change::OneOffMessages, Change::Repair];
    assert_eq!(seen, cuts.map(Change::Cut).into_iter().chain(others).collect());
}

#[test]
fn a_change_of_model_or_tools_is_named() {
    let mut session = Session::new(claude(100_000), pruning());
    assert_eq!(prefix_change(&session.turn(Message::user("One."), &[])[0]), None);

    session.request = session.request.clone().with_tools([]);
    assert_eq!(
        prefix_change(&session.turn(Message::user("Two."), &[])[0]),
        Some(PrefixChange::Tools)
    );

    session.switch_to(claude(100_000).with_reasoning(true));
    assert_eq!(
        prefix_change(&session.turn(Message::user("Three."), &[])[0]),
        Some(PrefixChange::Model)
    );
}

#[test]
fn requests_that_a_crash_kept_off_the_record_are_owned_up_to() {
    let mut session = Session::new(claude(100_000), pruning());
    session.turn(Message::user("One."), &[]);
    let saved = session.fingerprint.clone();
    session.turn(Message::user("Two."), &[100]);

    session.fingerprint = saved;
    session.restart();
    session.append(Message::user("Three."));
    assert_eq!(prefix_change(&session.send()), Some(PrefixChange::Unrecorded));
    assert_eq!(prefix_change(&session.send()), None);
}

#[test]
fn a_cut_that_replaces_an_older_one_is_the_one_named() {
    let mut session = Session::new(claude(20_000), PruningSettings::default());
    session.turn(Message::user("Read."), &[15_000]);
    session.append(Message::user("More."));
    session.send();

    session.reduce(Reduction::Tokens(1));
    assert_eq!(prefix_change(&session.send()), Some(PrefixChange::Cut(CutReason::Overflow)));

    session.settings = PruningSettings::default().with_tool_result_max_chars(3000);
    assert_eq!(prefix_change(&session.send()), Some(PrefixChange::Cut(CutReason::ResultCap)));
}
