//! Failures in new words, and the wait before a retry.

use std::time::Duration;

use turnkeep::providers::{Classifier, Overflow};

use crate::chat::*;

#[test]
fn each_wording_has_its_diagnosis() {
    let overflow = |limit| Overflow::default().with_limit(limit);
    let cases = [
        (
            429,
            "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000.",
            Diagnosis::Overflow(overflow(30_000).with_total_tokens(45_000)),
        ),
        (
            429,
            "Rate limit reached on tokens per min (TPM): Limit 30000, Used 20000, Requested 15000.",
            Diagnosis::Transient,
        ),
        (
            429,
            "Extra usage is required for long context requests.",
            Diagnosis::Overflow(overflow(200_000)),
        ),
        (
            400,
            "Invalid 'messages': array too long. Expected an array with maximum length 2048.",
            Diagnosis::Overflow(Overflow::default()),
        ),
        (
            400,
            "Invalid 'tools': array too long. Expected an array with maximum length 128.",
            Diagnosis::Permanent,
        ),
        (429, "Too many messages, slow down.", Diagnosis::Transient),
        (
            403,
            "This API requires a quota project, which is not set by default.",
            Diagnosis::Permanent,
        ),
        (400, "You have reached your specified API usage limits.", Diagnosis::Permanent),
        (
            400,
            r#"{"code": "tool_use_failed", "failed_generation": "the prompt is too long"}"#,
            Diagnosis::Transient,
        ),
        (200, r#"{"type": "api_error"}"#, Diagnosis::Transient),
        (200, "error sending request for url (https://example.org/)", Diagnosis::Transient),
        (
            400,
            "This model doesn't support the video content block that you provided.",
            Diagnosis::RefusedImage,
        ),
    ];
    for (status, text, expected) in cases {
        assert_eq!(
            Classifier::default().classify(&Failure::new(text).with_status(status)),
            expected,
            "{text}"
        );
    }
    assert_eq!(
        Classifier::default().classify(&Failure::transport("prompt is too long")),
        Diagnosis::Transient
    );
}

#[test]
fn the_wait_is_what_the_provider_asks_for() {
    let limited = |text| Failure::new(text).with_status(429);
    let cases = [
        (limited("").with_header("Retry-After", " 7 "), 7000),
        (limited("").with_header("retry-after", "Wed, 23 Dec 2026 04:27:11 GMT"), 30_000),
        (limited("").with_header("retry-after-ms", "250").with_header("retry-after", "1"), 250),
        (limited("").with_header("retry-after", "-1e99"), 1000),
        (limited("Please try again in 1.5s."), 1500),
        (limited("Please try again in 20ms."), 20),
        (limited(r#"{"details": [{"retryDelay": "34s"}]}"#), 34_000),
    ];
    for (failure, millis) in cases {
        let mut chat = Chat::new(usual(Api::OpenAiChat));
        assert_eq!(chat.fail(failure.clone()), Some(Diagnosis::Transient));
        assert_eq!(chat.turn.retry_delay(), Duration::from_millis(millis), "{failure:?}");
    }
}

#[test]
fn a_long_wait_or_the_providers_word_against_a_retry_ends_the_retries() {
    let outage = Failure::new("Please try again in 7m12s.").with_status(429);
    for failure in
        [outage, Failure::new("Oh.").with_status(500).with_header("x-should-retry", "false")]
    {
        assert_eq!(Chat::new(usual(Api::OpenAiChat)).fail(failure), None);
    }
}

#[test]
fn each_model_backs_off_and_gives_up_by_itself() {
    let mut chat = Chat::new(usual(Api::OpenAiChat));
    let mut waits = Vec::new();
    for api in [Api::OpenAiChat, Api::OpenAiChat, Api::Gemini, Api::OpenAiChat, Api::Gemini] {
        chat.switch_to(usual(api));
        waits.push(
            chat.fail(Failure::transport("reset")).map(|_| chat.turn.retry_delay().as_secs()),
        );
    }
    assert_eq!(waits, [Some(1), Some(2), Some(1), None, Some(2)]);
}

#[test]
fn a_request_over_its_rate_limit_is_retried_smaller() {
    let mut chat = Chat::empty(usual(Api::OpenAiChat));
    for _ in 0..20 {
        chat.append(Message::user(prose(2000)));
        chat.append(Message::assistant("Noted."));
    }
    chat.fail(
        Failure::new("Request too large on tokens per min (TPM): Limit 30000, Requested 45000")
            .with_status(429),
    );
    assert_eq!(chat.turn.retry_delay(), Duration::ZERO);
    let prompt = chat.prompt();
    assert!(prompt.report().size().context().total() + prompt.max_output_tokens() < 30_000);
}
