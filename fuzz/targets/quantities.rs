//! Durations and sizes are read or refused without a panic, whatever their case and padding.
#![no_main]

use std::time::Duration;

use turnkeep_session_store::internal::{parse_bytes, parse_duration};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (minute, retyped) = (Duration::from_secs(60), format!(" {}\t", text.to_ascii_uppercase()));
    let duration = parse_duration(text, minute).ok();
    assert_eq!(duration, parse_duration(&retyped, minute).ok());
    assert_eq!(parse_bytes(text).ok(), parse_bytes(&retyped).ok());

    if let Some(duration) = duration {
        let printed = format!("{}ms", duration.as_millis());
        assert_eq!(parse_duration(&printed, minute).ok(), Some(duration));
    }
});
