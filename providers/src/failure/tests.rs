use super::*;

fn diagnose(message: &str) -> Diagnosis {
    Classifier::default().classify(&Failure::new(message))
}

fn overflow_of(failure: &Failure) -> Option<Overflow> {
    match Classifier::default().classify(failure) {
        Diagnosis::Overflow(overflow) => Some(overflow),
        _ => None,
    }
}

#[track_caller]
fn assert_all(expected: Diagnosis, messages: &[&str]) {
    let wrong: Vec<_> = messages
        .iter()
        .map(|message| (message, diagnose(message)))
        .filter(|(_, found)| std::mem::discriminant(found) != std::mem::discriminant(&expected))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn overflow_is_recognised_in_unfamiliar_words() {
    assert_all(
        Diagnosis::Overflow(Overflow::default()),
        &[
            "The prompt is 9,120 tokens, and the configured context size is 8,192 tokens",
            "Input exceeds the max input token limit",
            "total tokens exceeds the model's max of 4096",
            "too many tokens: total number of tokens in the prompt cannot exceed 4081",
            "tokens in request more than max tokens allowed",
            "The conversation does not fit in the model's context",
            "Context size has been exceeded.",
            "Requested tokens (5000) exceed context window of 4096",
            "Your prompt is larger than this deployment allows",
            "The decoder prompt (length 9000) is longer than the maximum model length of 8192",
            "Error when calling the model: prompt is too long",
            "输入内容超过模型最大长度",
        ],
    );
}

#[test]
fn sizes_and_limits_are_read_where_stated() {
    for (message, prompt, total, limit) in [
        ("prompt is too long: 200,429 tokens \\u003e 200,000", Some(200_429), None, Some(200_000)),
        ("input and max_tokens exceed context: 90 + 20 > 100", Some(90), Some(110), Some(100)),
        (
            "maximum context length is 8192 tokens. You requested 8429 tokens (8000 in the \
             messages, 429 in the completion)",
            Some(8000),
            Some(8429),
            Some(8192),
        ),
        ("Current length is 9000 while limit is 8192", Some(9000), None, Some(8192)),
        ("input exceeds the maximum input length 8192", None, None, Some(8192)),
        ("request (8708 tokens) exceeds the context size (8192)", Some(8708), None, Some(8192)),
        ("Range of input length should be [1, 204800]", None, None, Some(204_800)),
        ("max tokens of 200000 exceeded", None, None, Some(200_000)),
        ("The prompt has 5000 tokens but the limit is 4096", Some(5000), None, Some(4096)),
        ("too many tokens: the total cannot exceed 2048", None, None, Some(2048)),
        ("context window exceeds limit (2013)", None, None, None),
        ("prompt is too long: 99999999999999999999999 tokens > 0", None, None, None),
    ] {
        let found = overflow_of(&Failure::new(message)).expect(message);
        let sizes = (found.prompt_tokens(), found.total_tokens(), found.limit());
        assert_eq!(sizes, (prompt, total, limit), "{message}");
    }
}

#[test]
fn a_size_refusal_that_names_no_tokens_is_about_bytes_when_there_are_images() {
    let vague = diagnose("413 Request Entity Too Large: the limit is 32 MB");
    assert_eq!(vague.given_images(), Diagnosis::TooManyBytes { limit: Some(32 << 20) });

    let in_tokens = diagnose("413 Request body too large. Max size: 8000 tokens");
    assert_eq!(in_tokens.given_images(), Diagnosis::Overflow(Overflow::default().with_limit(8000)));

    let in_bytes = diagnose("Request payload size exceeds the limit: 20971520 bytes.");
    assert_eq!(in_bytes, Diagnosis::TooManyBytes { limit: Some(20 << 20) });
}

#[test]
fn refused_images_are_not_overflows() {
    assert_all(
        Diagnosis::RefusedImage,
        &[
            "messages.5.content.2.image.source.base64: image exceeds 5 MB maximum",
            "At least one of the image dimensions exceed max allowed size: 8000 pixels",
            "Could not process image",
            "too much media: 0 document pages + 101 images > 100",
            "You can't include more than 5 documents in a request.",
            "Unable to process input image. Please retry",
            "You uploaded an unsupported image.",
            "this model does not support image input",
        ],
    );
}

#[test]
fn refused_histories_are_not_overflows() {
    assert_all(
        Diagnosis::RefusedHistory,
        &[
            "`tool_use` ids were found without `tool_result` blocks immediately after",
            "Invalid 'input[9].call_id': string too long. Expected maximum length 64",
            "messages.1.content.0: Invalid `signature` in `thinking` block",
            "Conversation roles must alternate user/assistant",
            "Function call is missing a thought_signature",
            "messages: text content blocks must be non-empty",
        ],
    );
}

#[test]
fn the_place_of_a_message_is_no_status() {
    assert_all(
        Diagnosis::RefusedHistory,
        &[
            "messages.429: `tool_use` ids were found without `tool_result` blocks",
            "messages.413.content.0: text content blocks must be non-empty",
            "Invalid 'input[429].call_id': no tool call found",
        ],
    );
}

#[test]
fn an_outage_that_mentions_tools_is_still_an_outage() {
    let failure = Failure::new("upstream closed while streaming tool_calls").with_status(503);
    assert_eq!(Classifier::default().classify(&failure), Diagnosis::Transient);
}

#[test]
fn passing_faults_timeouts_and_dead_ends_are_told_apart() {
    assert_all(Diagnosis::Transient, &["overloaded_error", "socket hang up", "429", "502"]);
    assert_all(Diagnosis::Timeout, &["request timed out", "context deadline exceeded", "504"]);
    assert_all(
        Diagnosis::Permanent,
        &[
            "",
            "401 invalid api key",
            "429 insufficient_quota",
            "max_tokens (200000) exceeds the maximum context length (131072)",
            "Output tokens exceed the model limit",
            "We should trim the history when it exceeds the context window",
        ],
    );
    assert_eq!(Classifier::default().classify(&Failure::timeout()), Diagnosis::Timeout);
}

#[test]
fn a_hosts_rule_comes_before_the_built_in_ones() {
    let classifier = Classifier::default().with_rule(|failure| {
        (failure.status() == Some(429)).then_some(Diagnosis::Overflow(Overflow::default()))
    });
    let found = classifier.classify(&Failure::new("slow down").with_status(429));
    assert_eq!(found, Diagnosis::Overflow(Overflow::default()));
}

mod vectors {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;
    use turnkeep_testkit::skip;
    use turnkeep_testkit::vectors::check;

    const OVER_THE_RATE_LIMIT: &str =
        "a request that is over a rate limit by itself needs to be smaller";

    #[derive(Deserialize)]
    struct Input {
        #[serde(alias = "error")]
        text: String,
        status: Option<u16>,
    }

    fn verdict(input: Input, size: fn(&Overflow) -> Option<u64>) -> Value {
        let failure = input.status.into_iter().fold(Failure::new(input.text), Failure::with_status);
        let overflow = overflow_of(&failure);
        json!({ "overflow": overflow.is_some(), "observedTokens": overflow.as_ref().and_then(size) })
    }

    #[test]
    fn overflow() {
        check("overflow", &[("look-alike-4", OVER_THE_RATE_LIMIT)], |input| {
            verdict(input, Overflow::observed_tokens)
        });
    }

    #[test]
    fn provider_errors() {
        // These cases are kept outside the repository.
        if skip::unless_set("TURNKEEP_VECTORS").is_some() {
            let excluded = ["openai/tpm-request-too-large", "groq/tpm-413"]
                .map(|name| (name, OVER_THE_RATE_LIMIT));
            check("provider_errors", &excluded, |input| verdict(input, Overflow::prompt_tokens));
        }
    }
}
