//! Any error text is classified without a panic, and a rate limit is never an overflow.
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
    let rate_limited = classifier.classify(&Failure::new(text).with_status(429));
    assert!(!matches!(rate_limited, Diagnosis::Overflow(_)));
});
