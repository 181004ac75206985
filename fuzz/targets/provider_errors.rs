//! Any error text is classified without a panic, and a rate limit that names no size is no overflow.
#![no_main]

use turnkeep_providers::{Classifier, Diagnosis, Failure};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let classifier = Classifier::default();
    if let Diagnosis::Overflow(overflow) = classifier.classify(&Failure::new(text)) {
        assert_eq!(
            overflow.observed_tokens(),
            overflow.total_tokens().or(overflow.prompt_tokens())
        );
    }
    Failure::new(text).with_header("retry-after", text).retry_after(std::time::UNIX_EPOCH);
    // Some size limits are dressed as rate limits, and those say so in these words.
    let may_be_a_size = ["requested", "context"]
        .iter()
        .any(|word| text.to_lowercase().replace('`', "").contains(word));
    let rate_limited = classifier.classify(&Failure::new(text).with_status(429));
    assert!(may_be_a_size || !matches!(rate_limited, Diagnosis::Overflow(_)));
});
