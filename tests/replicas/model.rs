//! OpenAI-compatible model servers on loopback, whose answers a test decides.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

/// A request that awaits its answer. The turn that made it has stored its message, and no reply.
pub(crate) struct Call {
    stream: TcpStream,
    request: Value,
}

impl Call {
    /// `None` if the gateway was killed while it sent the request.
    fn read(stream: TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "))?;
        let request = serde_json::from_reader(reader.by_ref().take(length.parse().ok()?)).ok()?;
        Some(Self { stream: reader.into_inner(), request })
    }

    /// Answers with `[echo]` and the last message.
    pub(crate) fn echo(self) {
        let last = self.request["messages"].as_array().unwrap().last().unwrap();
        let text = format!("[echo] {}", last["content"].as_str().unwrap());
        let chunk = json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]});
        self.answer(200, &format!("data: {chunk}\n\n"));
    }

    fn answer(mut self, status: u16, body: &str) {
        let response = format!("HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{body}");
        // The gateway may have been killed since it called.
        self.stream.write_all(response.as_bytes()).ok();
    }
}

/// Gives these statuses and bodies, one for each call.
pub(crate) fn serve_in_order(responses: Vec<(u16, String)>) -> String {
    let (url, calls) = listen();
    thread::spawn(move || {
        for ((status, body), call) in responses.into_iter().zip(calls) {
            call.answer(status, &body);
        }
    });
    url
}

/// Echoes every call but the one with this index, which it hands to the test.
pub(crate) fn echo_but_hold(held_index: usize) -> (String, Receiver<Call>) {
    let (url, calls) = listen();
    let (sender, held) = mpsc::channel();
    thread::spawn(move || {
        for (index, call) in calls.enumerate() {
            if index == held_index { sender.send(call).unwrap() } else { call.echo() }
        }
    });
    (url, held)
}

fn listen() -> (String, impl Iterator<Item = Call>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let streams = std::iter::repeat_with(move || listener.accept().unwrap().0);
    (url, streams.filter_map(Call::read))
}
