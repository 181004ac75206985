//! What a host can tell from an error without matching its variants.

use std::error::Error as _;
use std::io;

use turnkeep::{Error, Failure, Message, Reader, SummaryError, SummaryReply, SummaryRequest};

use crate::folder::*;
use crate::harness::*;

/// Whether it is busy, retryable and a context overflow.
fn kind(error: &Error) -> [bool; 3] {
    [error.is_busy(), error.is_retryable(), error.is_context_overflow()]
}

/// Has every model call of a turn fail, until `recover` or `prepare` gives up.
fn failing_with(failure: &Failure) -> Error {
    let host = Host::new("{}");
    let mut turn = host.begin();
    block_on(async {
        turn.append(Message::user("Hello")).await.unwrap();
        loop {
            let prepared = turn.prepare(&host.request).await.map(drop);
            if let Err(error) = prepared.and(turn.recover(failure.clone()).await) {
                return error;
            }
        }
    })
}

#[test]
fn a_held_session_is_busy_and_retryable() {
    let host = Host::new("{session: {writeLock: {acquireTimeoutMs: 50}}}");
    let _held = host.begin();
    assert_eq!(kind(&block_on(host.sessions.begin(&sender())).unwrap_err()), [true, true, false]);
}

#[test]
fn a_provider_s_failure_is_sorted_by_its_diagnosis_and_kept_as_the_source() {
    let outage = Failure::new("Overloaded").with_status(529);
    let bad_key = Failure::new("invalid x-api-key").with_status(401);
    for (failure, is_retryable) in [(outage, true), (Failure::timeout(), true), (bad_key, false)] {
        let error = failing_with(&failure);
        assert_eq!(kind(&error), [false, is_retryable, false], "{error}");
        assert_eq!(error.source().unwrap().downcast_ref(), Some(&failure));
    }
    let too_long = Failure::new("prompt is too long: 210000 tokens > 200000 maximum");
    assert_eq!(kind(&failing_with(&too_long)), [false, false, true]);
}

#[test]
fn a_prompt_that_cannot_fit_is_a_context_overflow_in_tokens_or_in_bytes() {
    let host = Host::new("{}").window(8_192);
    let in_bytes = host.request.model().clone().with_max_request_bytes(1_000);
    let requests = [
        host.request.clone().with_system(prose(0, 20_000)),
        host.request.clone().with_model(in_bytes).with_system(prose(0, 1_000)),
    ];
    let mut turn = host.begin();
    block_on(turn.append(Message::user("Hello"))).unwrap();
    for request in requests {
        assert_eq!(kind(&block_on(turn.prepare(&request)).unwrap_err()), [false, false, true]);
    }
}

#[test]
fn a_summariser_s_failure_is_retryable_unless_the_host_cancelled() {
    for (cause, is_retryable) in [(SummaryError::Timeout, true), (SummaryError::Cancelled, false)] {
        let answer = Err::<SummaryReply, _>(cause.clone());
        let summarizer = move |_: SummaryRequest| std::future::ready(answer.clone());
        let host = Host::with("{}", move |builder| builder.summarizer(summarizer.clone()));
        (0..3).for_each(|number| drop(host.say(&prose(number, 1_000))));
        let error =
            block_on(host.sessions.compact(&sender_key(), &host.request, None)).unwrap_err();
        assert_eq!(kind(&error), [false, is_retryable, false], "{error}");
        assert_eq!(error.source().unwrap().downcast_ref(), Some(&cause));
    }
}

#[test]
fn a_file_s_error_keeps_its_cause_as_the_source() {
    let host = Host::new("{}");
    plant(&host, "Dear diary\n");
    let error = block_on(host.sessions.begin(&sender())).unwrap_err();
    assert_eq!(kind(&error), [false; 3]);
    let cause = error.source().unwrap().downcast_ref();
    assert_eq!(cause, Some(&turnkeep::transcript::Error::NotATranscript));

    let missing = host.folder().join("missing");
    let errors: [Box<dyn std::error::Error>; 2] = [
        block_on(Reader::open(&missing)).unwrap_err().into(),
        turnkeep::Config::load(host.folder()).unwrap_err().into(),
    ];
    for error in errors {
        assert!(error.source().unwrap().is::<io::Error>(), "{error}");
    }
}
