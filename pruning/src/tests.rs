use std::time::{Duration, UNIX_EPOCH};

use turnkeep_transcript::{Message, Role};

use crate::internal::*;
use crate::*;

/// A user's request, then a reply and a tool result for each length.
fn tool_loop(lengths: &[usize]) -> Vec<Message> {
    let step = |&length| [Message::assistant("On it."), result("x".repeat(length))];
    [Message::user("Go.")].into_iter().chain(lengths.iter().flat_map(step)).collect()
}

fn result(text: String) -> Message {
    Message::tool_result("c1", "read", text)
}

fn apply(messages: &mut [Message], changes: &[Change]) {
    for change in changes {
        messages[change.index()] = change.edit().apply(&messages[change.index()]);
    }
}

fn result_lengths(messages: &[Message]) -> Vec<u64> {
    messages.iter().filter(|message| message.role() == Role::ToolResult).map(text_length).collect()
}

fn enabled() -> PruningSettings {
    PruningSettings::default().with_mode(PruningMode::AllModels)
}

#[test]
fn pressure_prunes_a_warm_cache_only_when_asked_and_only_for_a_whole_batch() {
    let pressed = enabled().with_pressure_ratio(0.5);
    let many = tool_loop(&[10_000; 10]);
    assert_eq!(Pass::new(&enabled(), 40_000).plan(&many), []);
    assert_eq!(Pass::new(&pressed, 60_000).plan(&many), []);
    assert_eq!(Pass::new(&pressed, 40_000).plan(&many).len(), 7);

    let little_to_gain = tool_loop(&[10_000, 30_000, 30_000, 30_000]);
    assert_eq!(Pass::new(&pressed, 40_000).plan(&little_to_gain), []);
}

#[test]
fn a_trimmed_result_is_not_trimmed_again() {
    let settings = enabled().with_soft_trim_max_chars(10).with_soft_trim_ratio(0.0);
    let pass =
        Pass::new(&settings, 40_000).with_clock(Some(UNIX_EPOCH), UNIX_EPOCH + settings.ttl());
    let mut messages = tool_loop(&[10_000, 1, 1, 1]);
    let first = pass.plan(&messages);
    apply(&mut messages, &first);

    assert_eq!(pass.plan(&messages).len(), 1);
    assert_eq!(pass.plan_after(&messages, |index| (index == 2).then(|| first[0].edit())), []);
}

#[test]
fn a_clock_in_the_future_is_warm() {
    let settings = enabled();
    let ahead = Some(UNIX_EPOCH + Duration::from_secs(9000));
    let pass = Pass::new(&settings, 1000).with_clock(ahead, UNIX_EPOCH);
    assert_eq!(pass.plan(&tool_loop(&[10_000; 10])), []);
}

#[test]
fn tool_patterns_match_whole_names() {
    let allows = |pattern, name| enabled().with_allowed_tools([pattern]).prunes_tool(name);
    assert!(allows(" Web_* ", "WEB_fetch") && allows("a*b*c", "abbc") && allows("**", ""));
    assert!(!allows("a*a", "a") && !allows("read", "reader") && !allows("r.ad", "read"));
}

#[test]
fn a_cut_never_splits_a_character_or_exceeds_its_limit() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = ["🙂", "𠮷", "会", "é", "a", "\n", " error ", "}"];
    for _ in 0..500 {
        let text: String =
            (0..random.usize(..600)).map(|_| random.choice(pieces).unwrap()).collect();
        let (max_chars, keep_chars) = (random.u64(..700), random.u64(..200));
        let cut = Edit::Truncate { max_chars, keep_chars }.apply(&result(text));
        assert!(text_length(&cut) <= max_chars);
        assert!(!cut.text().contains(char::REPLACEMENT_CHARACTER));
    }
    let trim = Edit::Trim { max_chars: 0, head_chars: 3, tail_chars: 3 };
    assert_eq!(
        trim.apply(&result("🙂".repeat(5))).text(),
        "🙂\n...\n🙂\n\n[Tool result trimmed: kept first 3 chars and last 3 chars of 10 chars.]"
    );
}

#[test]
fn the_total_is_met_with_room_to_spare_taken_only_from_answered_results() {
    let limits = ResultLimits::new(50_000, &enabled());
    let mut answered = tool_loop(&[15_000; 5]);
    let changes = limits.plan_total(&answered);
    apply(&mut answered, &changes);
    assert_eq!(result_lengths(&answered), [69, 2931, 15_000, 15_000, 15_000]);

    let mut parallel = tool_loop(&[15_000]);
    parallel.extend(vec![result("x".repeat(15_000)); 4]);
    let changes = limits.plan_total(&parallel);
    apply(&mut parallel, &changes);
    assert_eq!(result_lengths(&parallel), [4000, 15_000, 15_000, 15_000, 15_000]);
}

#[test]
fn the_tool_loop_cap_holds_only_while_the_model_waits_on_results() {
    let limits = ResultLimits::new(8000, &enabled());
    let mut messages = tool_loop(&[5000, 3000]);
    assert_eq!(limits.plan_tool_loop(&messages), [Change { index: 2, edit: Edit::truncate(4000) }]);

    messages.extend([Message::assistant("Done."), Message::user("Thanks.")]);
    assert_eq!(limits.plan_tool_loop(&messages), []);
}

#[test]
fn an_overflow_levels_the_longest_results_as_far_as_it_must() {
    let limits = ResultLimits::new(50_000, &enabled());
    let messages = tool_loop(&[15_000, 6000, 100]);
    let after = |excess| {
        let mut cut = messages.clone();
        apply(&mut cut, &limits.plan_overflow(&messages, excess, text_length));
        result_lengths(&cut)
    };
    assert_eq!(limits.freeable_chars(&messages), 7000);
    assert_eq!(after(1), [8000, 6000, 100]);
    assert!((4000..=6100).contains(&after(15_000).iter().sum::<u64>()));
    assert_eq!(after(u64::MAX), [256, 256, 100]);
}

#[test]
fn unclosed_media_references_are_left_alone() {
    let message = Message::user("[media attached: a [Image: source: b ".repeat(50_000));
    assert!(Edit::RemoveOldMedia.apply(&message).is_same(&message));
}

#[test]
fn an_escaped_character_in_arguments_counts_as_itself() {
    let call = r#"{"role":"assistant","content":[{"type":"toolCall","arguments":{"a":"\u00e9"}}]}"#;
    assert_eq!(char_size(&serde_json::from_str::<Message>(call).unwrap()), 9);
}
