//! One streamed reply in each API's format. It thinks "Hm.", says "Frost at −2°." and calls `read`.

use std::path::Path;

/// Returns the sample's events, each with its framing. `api` is the transcript's name for the API.
pub fn events(api: &str) -> Vec<Vec<u8>> {
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/samples/streams/{api}.txt"));
    let text = std::fs::read_to_string(path).unwrap();
    if api != "bedrock-converse-stream" {
        return text.split_inclusive("\n\n").map(Into::into).collect();
    }
    let lines = text.lines().map(|line| line.split_once(' ').unwrap());
    let event = |name| {
        [(":event-type", name), (":content-type", "application/json"), (":message-type", "event")]
    };
    lines.map(|(name, payload)| frame(&event(name), payload)).collect()
}

/// Returns one frame of an Amazon event stream, with these text headers.
pub fn frame(headers: &[(&str, &str)], payload: &str) -> Vec<u8> {
    let header = |(name, value): &(&str, &str)| {
        [
            &[name.len() as u8],
            name.as_bytes(),
            &[7],
            &(value.len() as u16).to_be_bytes(),
            value.as_bytes(),
        ]
        .concat()
    };
    let headers: Vec<u8> = headers.iter().flat_map(header).collect();
    let lengths = [16 + headers.len() + payload.len(), headers.len()];
    let mut frame = lengths.map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(
        crc32fast::hash(&frame).to_be_bytes().iter().chain(&headers).chain(payload.as_bytes()),
    );
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}
