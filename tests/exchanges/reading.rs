//! Every recorded reply and stream is read.

use turnkeep::providers::Classifier;
use turnkeep::{Delta, Diagnosis, StopReason, citations};

use crate::recordings::exchanges;

#[test]
fn every_reply_is_read_unless_its_stream_carries_an_error() {
    let Some(all) = exchanges() else { return };
    let (mut replies, mut cited) = (0, 0);
    for exchange in all.iter().filter(|exchange| exchange.status == 200) {
        let reply = match exchange.reply() {
            Ok(reply) => reply,
            Err(failure) => {
                let stream = String::from_utf8(exchange.stream().unwrap_or_default()).unwrap();
                assert!(stream.contains(r#""error":{"#), "{}: {failure}", exchange.source);
                continue;
            }
        };
        replies += 1;
        let (text, sources) = (reply.text(), citations(&reply));
        cited += usize::from(!sources.is_empty());
        assert!(
            sources
                .iter()
                .filter_map(|source| source.range())
                .all(|range| text.get(range).is_some())
        );
        if reply.stop_reason() == Some(StopReason::Error) {
            println!("{:?}: {}", reply.provider_stop_reason(), exchange.source);
            assert!(reply.error_message().is_some());
        }
    }
    println!("{replies} replies, {cited} with citations");
    assert!(replies > 2600 && cited > 40);
}

#[test]
fn a_stream_gives_the_same_however_it_is_split_and_its_deltas_are_its_reply() {
    let Some(all) = exchanges() else { return };
    let mut rng = fastrand::Rng::with_seed(7);
    for (exchange, stream) in all.iter().filter_map(|exchange| Some((exchange, exchange.stream()?)))
    {
        let (mut rest, longest) = (stream.as_slice(), rng.usize(2..400));
        let pieces = std::iter::from_fn(|| {
            rest.split_off(..rng.usize(1..longest).min(rest.len())).filter(|it| !it.is_empty())
        });
        let split = exchange.read_pieces(pieces);
        assert_eq!(split, exchange.read_pieces([stream.as_slice()]), "{}", exchange.source);

        let Ok((reply, deltas)) = split else { continue };
        let (mut text, mut calls) = (String::new(), Vec::new());
        for delta in deltas {
            match delta {
                Delta::Text(piece) => text += &piece,
                Delta::Call { name, .. } => calls.push(name),
                _ => {}
            }
        }
        assert_eq!(text, reply.text(), "{}", exchange.source);
        // A call that was announced and then cut short is not for the host to run.
        if reply.stop_reason() == Some(StopReason::Length) {
            calls.truncate(reply.tool_calls().count());
        }
        if reply.stop_reason() != Some(StopReason::Error) {
            assert!(
                reply.tool_calls().map(|call| call.name()).eq(&calls),
                "{}: {calls:?}",
                exchange.source
            );
        }
    }
}

#[test]
fn a_stream_that_breaks_off_is_worth_a_retry_or_has_all_of_its_reply() {
    let Some(all) = exchanges() else { return };
    let (mut rng, mut failures) = (fastrand::Rng::with_seed(11), 0);
    for (exchange, stream) in all.iter().filter_map(|exchange| Some((exchange, exchange.stream()?)))
    {
        let Ok(whole) = exchange.reply() else { continue };
        let cut = rng.usize(..stream.len());
        match exchange.read_pieces([&stream[..cut]]) {
            Ok((reply, _)) => {
                assert_eq!(reply.blocks(), whole.blocks(), "{} at {cut}", exchange.source)
            }
            Err(failure) => {
                failures += 1;
                assert_eq!(
                    Classifier::default().classify(&failure),
                    Diagnosis::Transient,
                    "{} at {cut}: {failure}",
                    exchange.source
                );
            }
        }
    }
    assert!(failures > 500);
}
