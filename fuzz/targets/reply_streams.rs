//! Any bytes are read as a stream, a reply or a request without a panic, and a stream gives the same
//! however it is split. The first byte picks the API, and the second the size of the pieces.
#![no_main]

use std::time::UNIX_EPOCH;

use turnkeep_providers::{Api, Body, BodyInput, Delta, Hygiene, Model, citations};
use turnkeep_transcript::{Item, Message};

fn read(model: &Model, bytes: &[u8], piece: usize) -> Option<(Message, Vec<Delta>)> {
    let (mut stream, mut deltas) = (model.reply_stream(), Vec::new());
    for piece in bytes.chunks(piece) {
        deltas.extend(stream.push(piece).ok()?);
    }
    Some((stream.finish(UNIX_EPOCH).ok()?, deltas))
}

/// Frames each line as a Converse event, whose checksums a fuzzer would never find. A line is the
/// event's type, a space and the payload.
fn framed(lines: &[u8]) -> Vec<u8> {
    let frames = lines.split(|byte| *byte == b'\n').flat_map(|line| {
        let (name, payload) =
            line.split_at(line.iter().position(|byte| *byte == b' ').unwrap_or(0).min(255));
        let headers = [b"\x0b:event-type\x07\0", &[name.len() as u8][..], name].concat();
        let mut frame = [16 + headers.len() + payload.len(), headers.len()]
            .map(|n| (n as u32).to_be_bytes())
            .concat();
        frame.extend(crc32fast::hash(&frame).to_be_bytes().iter().chain(&headers).chain(payload));
        frame.extend(crc32fast::hash(&frame).to_be_bytes());
        frame
    });
    frames.collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, piece, bytes @ ..] = input else { return };
    let model = Model::new(Api::ALL[usize::from(*choice) % Api::ALL.len()], "any", 9000);
    let is_framed = model.api() == Api::BedrockConverse && piece % 8 > 0;
    let stream = if is_framed { framed(bytes) } else { bytes.to_vec() };
    let whole = read(&model, &stream, usize::MAX);
    assert_eq!(whole, read(&model, &stream, usize::from(*piece) + 1));

    let mut messages = model.read_request(bytes).map(|it| it.into_messages()).unwrap_or_default();
    messages.extend(whole.map(|(reply, _)| reply).or(model.read_reply(bytes, UNIX_EPOCH).ok()));
    for message in &messages {
        let mut ranges = citations(message).into_iter().filter_map(|citation| citation.range());
        assert!(ranges.all(|range| message.text().get(range).is_some()));
    }
    let history = Hygiene::default().apply(
        &Vec::from_iter(messages.into_iter().map(Item::from)),
        &model,
        true,
    );
    serde_json::to_vec(&Body::new(BodyInput::new(&model, history.items(), 100))).unwrap();
});
