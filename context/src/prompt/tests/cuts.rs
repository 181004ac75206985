use super::*;

/// Five results of 14,000 characters fill a third of the window.
fn busy_session(settings: PruningSettings) -> Session {
    let mut session = Session::new(claude(100_000), settings.with_soft_trim_ratio(0.1));
    session.turn(Message::user("Read them all."), &[14_000; 5]);
    session
}

#[test]
fn what_was_pruned_stays_pruned_across_restarts_and_changes_of_settings() {
    let mut session = busy_session(pruning());
    assert_eq!(reasons(&session.turn(Message::user("Still warm."), &[])[0]), []);

    session.wait_minutes(5);
    let pruned = session.turn(Message::user("Back again."), &[14_000]);
    assert_eq!(prefix_change(&pruned[0]), Some(PrefixChange::Cut(CutReason::Trimmed)));
    assert_eq!(result_lengths(&pruned[1]), [3087, 3087, 3087, 3087, 14_000, 14_000]);
    assert_eq!(prefix_change(&pruned[1]), None);

    session.settings = PruningSettings::default().with_soft_trim_head_chars(5);
    session.restart();
    let later = &session.turn(Message::user("And now?"), &[])[0];
    assert!(contents(later).starts_with(&contents(&pruned[1])));
    assert_eq!(prefix_change(later), None);
    assert!(!session.records.iter().any(|record| record.data.to_string().contains("some line")));
}

#[test]
fn a_prompt_that_is_not_sent_leaves_no_trace() {
    let mut session = busy_session(pruning());
    session.append(Message::user("Again."));
    session.wait_minutes(10);
    assert!(session.shape().record.is_some());

    session.settings = PruningSettings::default();
    assert_eq!(reasons(&session.send()), []);
}

#[test]
fn the_host_can_overrule_which_models_are_eligible() {
    let mut session = Session::new(Model::new(Api::OpenAiChat, "gpt-4o", 100_000), pruning());
    let touch = |session: &Session| {
        CutRecord::cache_touch(&session.request, &session.settings, session.now)
    };
    assert_eq!(touch(&session), None);

    session.request = session.request.clone().with_pruning_eligible(true);
    let record = touch(&session).unwrap();
    assert_eq!(record.custom_type, "openclaw.cache-ttl");
    assert_eq!(
        record.data,
        json!({"timestamp": 1_800_000_000_000_u64, "provider": "openai", "modelId": "gpt-4o"})
    );
}

#[test]
fn a_session_that_never_idles_is_pruned_in_batches_under_pressure() {
    let mut session = Session::new(claude(40_000), pruning().with_pressure_ratio(0.3));
    let prompts = session.turn(Message::user("Go on."), &[8000; 12]);
    let moves: Vec<_> = prompts.iter().filter_map(prefix_change).collect();
    assert_eq!(moves, [PrefixChange::Cut(CutReason::Trimmed); 2]);
}

#[test]
fn forty_calls_in_a_turn_stay_under_the_total_and_seldom_move_the_prefix() {
    let mut session = Session::new(claude(50_000), PruningSettings::default());
    let prompts = session.turn(Message::user("Go on."), &[4000; 40]);
    assert!(prompts.iter().all(|each| result_lengths(each).iter().sum::<usize>() <= 64_000));
    let moves: Vec<_> = prompts.iter().filter_map(prefix_change).collect();
    assert_eq!(moves, [PrefixChange::Cut(CutReason::ResultTotal); 5]);
}

#[test]
fn a_result_larger_than_the_window_is_cut_and_stays_so_after_its_turn() {
    let mut session = Session::new(claude(8000), PruningSettings::default());
    let first = session.turn(Message::user("Read it."), &[500_000]).remove(1);
    assert_eq!(reasons(&first), [CutReason::ToolLoopCap]);
    assert!(result_lengths(&first)[0] <= 4000);
    assert_eq!(prefix_change(&session.turn(Message::user("Thanks."), &[])[0]), None);
}

#[test]
fn a_result_of_very_many_blocks_is_cut_too() {
    let mut session = Session::new(claude(8000), PruningSettings::default());
    session.append(Message::user("List them."));
    session.read(10);
    let result = session.items.pop().unwrap();
    session.append(result.message().with_blocks(vec![Block::text("one of many rows"); 5000]));
    assert!(result_lengths(&session.send())[0] <= 4000);
}

#[test]
fn a_brief_fallback_does_not_cost_the_larger_model_its_results() {
    let mut session = busy_session(PruningSettings::default());
    session.switch_to(Model::new(Api::OpenAiChat, "small", 8000));
    assert!(
        reasons(&session.turn(Message::user("Hello?"), &[])[0]).contains(&CutReason::ResultTotal)
    );

    session.switch_to(claude(100_000));
    assert_eq!(result_lengths(&session.turn(Message::user("Back."), &[])[0]), [14_000; 5]);
}

#[test]
fn truncation_after_an_overflow_lasts_and_ends_when_nothing_is_left() {
    let mut session = busy_session(PruningSettings::default());
    session.append(Message::user("More."));
    let before = session.send().report().size().context().total();
    assert!(session.reduce(Reduction::Tokens(10_000)));

    session.restart();
    let prompt = session.send();
    assert!(prompt.report().size().context().total() <= before - 10_000);
    assert_eq!(prefix_change(&prompt), Some(PrefixChange::Cut(CutReason::Overflow)));

    assert!(session.reduce(Reduction::Tokens(u64::MAX)));
    session.send();
    assert!(!session.reduce(Reduction::Tokens(u64::MAX)));
}

#[test]
fn old_images_go_at_once_or_when_the_cache_is_cold() {
    let photos = |settings| {
        let mut session = Session::new(claude(100_000), settings);
        let prompts: Vec<_> = (0..6).flat_map(|_| session.turn(photo(100), &[])).collect();
        (session, prompts.iter().filter_map(prefix_change).collect::<Vec<_>>())
    };
    let moved = PrefixChange::Cut(CutReason::OldMedia);
    assert_eq!(photos(PruningSettings::default().with_old_media_removed(true)).1, [moved; 2]);

    let (mut held, moves) = photos(PruningSettings::default().with_images_held_until_cold(true));
    assert_eq!(moves, []);
    held.wait_minutes(5);
    assert_eq!(prefix_change(&held.turn(photo(100), &[])[0]), Some(moved));
    held.restart();
    assert_eq!(reasons(&held.turn(photo(100), &[])[0]), [CutReason::OldMedia; 3]);
}

#[test]
fn screenshots_over_the_byte_limit_become_notes_for_good() {
    let mut session = Session::new(claude(100_000).with_max_request_bytes(100_000), pruning());
    let prompts: Vec<_> = (0..3).flat_map(|_| session.turn(photo(40_000), &[])).collect();
    assert!(prompts.iter().all(|prompt| prompt.report().size().bytes() <= 100_000));
    assert_eq!(reasons(&prompts[2]), [CutReason::ByteLimit; 2]);
    assert!(prompts[2].has_images());

    session.switch_to(claude(100_000));
    session.restart();
    assert_eq!(prefix_change(&session.turn(Message::user("And?"), &[])[0]), None);
}

#[test]
fn a_refused_image_is_sought_first_among_the_unanswered() {
    let mut session = Session::new(claude(100_000), pruning());
    session.turn(photo(100), &[]);
    let suspect = session.append(photo(200));
    session.send();

    assert!(session.reduce(Reduction::RefusedImage));
    session.restart();
    let prompt = session.send();
    let [cut] = prompt.report().cuts() else { panic!("{:?}", prompt.report()) };
    assert_eq!((cut.entry_id(), cut.reason()), (Some(&suspect), CutReason::RefusedImage));

    assert!(session.reduce(Reduction::RefusedImage));
    assert!(!session.send().has_images());
    assert!(!session.reduce(Reduction::RefusedImage));
}

#[test]
fn reasoning_is_left_out_after_a_refused_history() {
    let mut session = Session::new(claude(100_000).with_reasoning(true), pruning());
    session.append(Message::user("Think."));
    session.reply(Message::assistant_blocks([
        Block::thinking("Hm.", Some("c2ln")),
        Block::text("So."),
    ]));
    session.append(Message::user("Well?"));
    assert_eq!(session.send().items()[1].message().blocks().len(), 2);

    assert!(session.reduce(Reduction::RefusedHistory));
    session.restart();
    assert_eq!(session.send().items()[1].message().blocks(), [Block::text("So.")]);
    assert!(!session.reduce(Reduction::RefusedHistory));
}

#[test]
fn an_excluded_entry_stays_out_when_a_rewrite_gives_it_a_new_id() {
    let mut session = Session::new(claude(100_000), pruning());
    session.turn(Message::user("Hello."), &[]);
    let poison = session.append(Message::user("Poison."));
    session.send();
    session.store(Some(CutRecord::exclude(poison.clone())));

    let moved = session.items.pop().unwrap();
    session.items.push(Item::new("moved".into(), moved.message().clone()));
    session.store(session.cut_log.carry(|old| (*old == poison).then(|| "moved".into())));
    session.append(Message::user("Something else."));
    session.restart();

    let prompt = session.send();
    assert!(prompt.messages().all(|message| !message.text().contains("Poison")));
    assert_eq!(prefix_change(&prompt), Some(PrefixChange::Cut(CutReason::Excluded)));
    assert_eq!(session.with_input(PromptBuilder::view).len(), 3);
}

#[test]
fn a_rule_from_a_later_version_does_not_hide_the_others() {
    let mut cut_log = CutLog::default();
    cut_log.read("turnkeep.cuts", &json!("damaged"));
    let cuts =
        json!([{"rule": {"fold": 3}, "entries": ["a"]}, {"rule": "exclude", "entries": ["b"]}]);
    cut_log.read("turnkeep.cuts", &json!({"cuts": cuts}));
    assert!(!cut_log.is_excluded(&"a".into()) && cut_log.is_excluded(&"b".into()));
}

#[test]
fn a_transcript_gives_the_cuts_of_its_branch_and_the_clock_of_any() {
    let session = Session::new(claude(100_000), pruning());
    let touch = |time| CutRecord::cache_touch(&session.request, &session.settings, time).unwrap();
    let entry = |id, parent: Option<&str>, second: u8, record: CutRecord| {
        json!({
            "type": "custom", "id": id, "parentId": parent, "data": record.data,
            "timestamp": format!("2027-01-15T08:00:0{second}.000Z"), "customType": record.custom_type,
        })
    };
    let later = session.now + Duration::from_secs(60);
    let lines = [
        json!({"type": "session", "version": 3, "id": "s1", "cwd": "/"}),
        entry("root", None, 1, touch(session.now)),
        entry("left", Some("root"), 2, CutRecord::exclude("a".into())),
        entry("left2", Some("left"), 3, touch(later)),
        entry("right", Some("root"), 4, CutRecord::exclude("b".into())),
    ];
    let file = lines.map(|line| format!("{line}\n")).concat();
    let cut_log = CutLog::of(&Branch::resume().run(file.as_bytes()).unwrap());

    assert!(!cut_log.is_excluded(&"a".into()) && cut_log.is_excluded(&"b".into()));
    assert_eq!(cut_log.refreshed_at(session.request.model()), Some(later));
}
