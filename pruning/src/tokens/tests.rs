use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use turnkeep_testkit::skip;
use turnkeep_transcript::{Block, Message, StopReason, Usage};

use super::*;

#[test]
#[allow(clippy::disallowed_methods, reason = "the corpus is a file outside the project")]
fn estimates_stay_close_to_the_true_counts_of_the_corpus() {
    let Some(folder) = skip::unless_set("TURNKEEP_CORPUS") else { return };
    let lines =
        std::fs::read_to_string(std::path::Path::new(&folder).join("tokens.jsonl")).unwrap();
    let samples: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ratios = |estimator: &Estimator, encoding: &str| -> Vec<f64> {
        let ratio = |sample: &Value| {
            estimator.text(sample["text"].as_str().unwrap()) as f64
                / sample[encoding].as_f64().unwrap()
        };
        samples.iter().map(ratio).collect()
    };
    let lowest = |ratios: &[f64]| ratios.iter().copied().fold(f64::MAX, f64::min);

    for (encoding, estimator) in [("o200k", Estimator::o200k()), ("cl100k", Estimator::cl100k())] {
        let fitted = ratios(&estimator, encoding);
        let mut errors: Vec<f64> = fitted.iter().map(|ratio| (ratio - 1.0).abs()).collect();
        errors.sort_by(f64::total_cmp);
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        let p95 = errors[errors.len() * 95 / 100];
        println!("{encoding}: mean {mean:.3}, p95 {p95:.3}, lowest {:.2}", lowest(&fitted));
        assert!(mean <= 0.07 && p95 <= 0.18 && lowest(&fitted) >= 0.75, "{encoding}");
        assert!(lowest(&ratios(&Estimator::default(), encoding)) >= 0.95, "cautious, {encoding}");
    }
}

#[test]
fn a_model_gets_the_profile_of_its_encoding() {
    for model in ["gpt-4o-mini", "GPT-4.1", "openai/gpt-5.2", "o3", "openai.gpt-oss-20b"] {
        assert_eq!(Estimator::for_model(model), Estimator::o200k(), "{model}");
    }
    for model in ["gpt-4", "gpt-4-turbo", "ft:gpt-3.5-turbo:acme"] {
        assert_eq!(Estimator::for_model(model), Estimator::cl100k(), "{model}");
    }
    for model in ["claude-opus-4-5", "olmo-2", "gpt-j", ""] {
        assert_eq!(Estimator::for_model(model), Estimator::default(), "{model}");
    }
}

#[test]
fn every_script_costs_something_and_unknown_ones_cost_their_bytes() {
    let estimator = Estimator::o200k();
    assert_eq!((estimator.text(""), estimator.text(" ")), (0, 1));
    assert!(estimator.text(&"会话已经保存".repeat(100)) >= 400);
    assert!(estimator.text(&"ሰላም".repeat(100)) >= 750);
    assert!(estimator.text(&"𓂀".repeat(100)) >= 390);
    for character in ('\0'..=char::MAX).step_by(97) {
        assert!(estimator.text(&character.to_string().repeat(100)) >= 3, "{character:?}");
    }
}

#[test]
fn an_image_costs_the_same_whatever_its_bytes() {
    let photo = |bytes| Message::user_blocks([Block::image("image/png", "A".repeat(bytes))]);
    assert_eq!(Estimator::default().message(&photo(2_000_000)), 1604);
    assert_eq!(Estimator::default().message(&photo(100)), 1604);
    assert_eq!(Estimator::o200k().message(&photo(100)), 1104);
}

#[test]
fn a_message_is_measured_once_by_each_tokenizer() {
    struct Fixed(u64, Arc<AtomicU64>);
    impl Tokenizer for Fixed {
        fn count(&self, _: &str) -> u64 {
            self.1.fetch_add(1, Ordering::Relaxed);
            self.0
        }
    }
    let calls = Arc::new(AtomicU64::new(0));
    let [small, large] = [10, 500].map(|tokens| Estimator::exact(Fixed(tokens, calls.clone())));
    let message = Message::user("hello");

    let sizes = [&small, &large, &small.clone(), &large].map(|each| each.message(&message));
    assert_eq!(sizes, [14, 504, 14, 504]);
    assert_eq!(calls.load(Ordering::Relaxed), 2);
}

fn reply(tokens: u64, second: u64) -> Message {
    let time = UNIX_EPOCH + Duration::from_secs(second);
    Message::assistant("ok").with_usage(Usage::new(tokens, 0)).with_timestamp(time)
}

#[test]
fn the_size_is_that_of_the_last_good_call_and_not_a_sum() {
    let failed = reply(90_000, 3).with_stop_reason(StopReason::Error);
    let messages = [reply(1000, 1), reply(1200, 2), failed, reply(0, 4)];
    let estimator = Estimator::default();
    assert_eq!(
        ContextSize::of(&messages, &estimator, 700),
        ContextSize::new(1200, estimator.messages(&messages[2..]))
    );
}

#[test]
fn usage_from_before_a_compaction_is_void() {
    let summary = json!({"role": "compactionSummary", "summary": "Earlier.", "timestamp": 5000});
    let mut messages = vec![serde_json::from_str(&summary.to_string()).unwrap(), reply(150_000, 5)];
    let estimator = Estimator::default();
    assert_eq!(
        ContextSize::of(&messages, &estimator, 700),
        ContextSize::new(0, 700 + estimator.messages(&messages))
    );

    messages.push(reply(900, 6));
    assert_eq!(ContextSize::of(&messages, &estimator, 700), ContextSize::new(900, 0));
}
