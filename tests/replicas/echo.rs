//! A model that echoes, and lets a test hold one call so that its turn stays open.

use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};
use turnkeep_testkit::model_server::{answer, listen, receive};

/// A request that awaits its answer. The turn that made it has stored its message, and no reply.
pub(crate) struct Call {
    stream: TcpStream,
    request: Value,
}

impl Call {
    /// `None` if the gateway was killed while it sent the request.
    fn read(stream: TcpStream) -> Option<Self> {
        let request = serde_json::from_str(&receive(&stream)?.body).unwrap();
        Some(Self { stream, request })
    }

    pub(crate) fn last_message(&self) -> &str {
        self.request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    }

    /// Answers with `[echo]` and the last message.
    pub(crate) fn echo(self) {
        let text = format!("[echo] {}", self.last_message());
        let chunk = json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]});
        // The gateway may have been killed since it called.
        answer(self.stream, 200, format!("data: {chunk}\n\n")).ok();
    }
}

/// Echoes every call but the one with this index, which it hands to the test.
pub(crate) fn echo_but_hold(held_index: usize) -> (String, Receiver<Call>) {
    let (endpoint, streams) = listen();
    let (sender, held) = mpsc::channel();
    thread::spawn(move || {
        for (index, call) in streams.filter_map(Call::read).enumerate() {
            if index == held_index { sender.send(call).unwrap() } else { call.echo() }
        }
    });
    (endpoint, held)
}
