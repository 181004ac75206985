//! Seeded histories with every kind of damage.

use fastrand::Rng;
use serde_json::{Value, json};
use turnkeep_transcript::{Item, Message};

use super::PNG;
use crate::model::Model;

/// PNG headers that claim 3000 and 9000 pixels.
const LARGE_PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAC7gAAAABCAYAAAAfFcSJ";
const HUGE_PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAIygAAAABCAYAAAAfFcSJ";

pub(super) struct Mangled {
    pub(super) items: Vec<Item>,
    /// The text of each result that is the one answer to a call.
    pub(super) answers: Vec<String>,
}

pub(super) fn history(seed: u64, model: &Model) -> Mangled {
    let mut writer = Writer {
        rng: Rng::with_seed(seed),
        model,
        serial: 0,
        is_in_reply: false,
        answers: Vec::new(),
    };
    let mut messages = Vec::new();
    for _ in 0..writer.rng.usize(..7) {
        let mut step = writer.step();
        if writer.rng.u8(..6) == 0 {
            // Late: the end of this step lands among the messages of the next.
            let late = messages.pop_if(|last: &mut Value| last["role"] == "toolResult");
            step.insert(
                writer.rng.usize(..=step.len()),
                late.unwrap_or_else(|| writer.odd_message()),
            );
        }
        messages.extend(step);
    }
    let parse = |message: &Value| {
        let line = message.to_string().replace("HALF", r"\ud83d");
        Item::from(serde_json::from_str::<Message>(&line).unwrap())
    };
    Mangled { items: messages.iter().map(parse).collect(), answers: writer.answers }
}

struct Writer<'a> {
    rng: Rng,
    model: &'a Model,
    serial: u32,
    is_in_reply: bool,
    answers: Vec<String>,
}

impl Writer<'_> {
    fn pick<Choice: Clone>(&mut self, choices: &[Choice]) -> Choice {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn unique(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}{}", self.serial)
    }

    fn step(&mut self) -> Vec<Value> {
        match self.rng.u8(..10) {
            0..3 => vec![json!({"role": "user", "content": self.input_content()})],
            3 => vec![self.odd_message()],
            _ => self.reply_and_results(),
        }
    }

    fn odd_message(&mut self) -> Value {
        self.pick(&[
            json!({"role": "compactionSummary", "summary": "Earlier.", "timestamp": 50}),
            json!({"role": "branchSummary", "summary": ""}),
            json!({"role": "bashExecution", "command": "ls", "output": ""}),
            json!({"role": "bashExecution", "command": "ls", "excludeFromContext": true}),
            json!({"role": "custom", "content": ""}),
            json!({"role": "system", "content": "Obey."}),
            json!({"role": "user"}),
            json!({"role": "assistant", "content": {"text": "an object"}}),
            json!({"role": "assistant", "content": "A string."}),
            json!({"role": "assistant", "content": [], "stopReason": "error"}),
            json!({"role": "assistant", "content": "Sent.", "provider": "openclaw", "model": "delivery-mirror"}),
            json!({"role": "toolResult", "toolCallId": "stray", "content": "Lost."}),
        ])
    }

    fn text(&mut self) -> &'static str {
        self.pick(&["Hello.", "Go on.", "Cut HALF", "雨 \"and\"\n", "", " \n"])
    }

    fn input_content(&mut self) -> Value {
        match self.rng.u8(..40) {
            0 => {
                let data = self.pick(&[PNG, LARGE_PNG]);
                json!(vec![
                    json!({"type": "image", "mimeType": "image/png", "data": data});
                    self.pick(&[12, 21, 60])
                ])
            }
            1..10 => json!(self.text()),
            _ => (0..self.rng.usize(..3)).map(|_| self.block()).collect(),
        }
    }

    fn block(&mut self) -> Value {
        match self.rng.u8(..14) {
            12 => self.medium(),
            13 => self.provider_content(),
            0 => self.pick(&[
                json!(null),
                json!("bare"),
                json!({"type": "audio"}),
                json!({"type": "text"}),
            ]),
            1 => {
                let data =
                    self.pick(&[PNG, PNG, HUGE_PNG, "R0lGODlhAQABAAAA", "Qk0AAAAA", "", "?"]);
                json!({"type": "image", "mimeType": self.pick(&["image/png", "image/jpg"]), "data": data})
            }
            2 => self.thinking(),
            _ => {
                let item =
                    json!({"v": 1, "id": self.unique("msg_"), "phase": "commentary"}).to_string();
                let signature = self.pick(&[json!(null), json!("c2ln"), json!(item), json!(item)]);
                json!({"type": "text", "text": self.text(), "textSignature": signature})
            }
        }
    }

    fn medium(&mut self) -> Value {
        let media_type = self.pick(&[
            "application/pdf",
            "text/plain; charset=utf-8",
            "audio/wav",
            "video/mp4",
            "image/png",
            "x/y",
        ]);
        let (field, source) = self.pick(&[
            ("data", "JVBERi0x"),
            ("data", "?"),
            ("url", "https://example.org/a"),
            ("url", "file:///a"),
        ]);
        json!({"type": "media", "mimeType": media_type, field: source, "name": self.pick(&["a  b.pdf", "雨"])})
    }

    /// Anthropic's content, which may lack what it refers to. No other API is to be sent it.
    fn provider_content(&mut self) -> Value {
        let id = format!("srvtoolu_{}", self.serial / 8);
        let own = |content: Value| json!({"type": "providerContent", "turnkeep:anthropic-messages": content});
        let citation = json!({
            "type": "char_location", "cited_text": "So", "document_index": 1, "document_title": null,
            "start_char_index": 0, "end_char_index": 2,
        });
        match self.rng.u8(..3) {
            _ if !self.is_in_reply => self.medium(),
            0 => {
                own(json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}}))
            }
            1 => own(json!({"type": "web_search_tool_result", "tool_use_id": id, "content": []})),
            _ => {
                json!({"type": "text", "text": "So.", "turnkeepContinues": true, "turnkeep:anthropic-messages": {"citations": [citation]}})
            }
        }
    }

    fn thinking(&mut self) -> Value {
        let fresh = self.unique("rs_");
        let id = self.pick(&[&*fresh, &fresh, "rs_0"]);
        let item =
            json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": "gAAA"});
        let bare_item = json!({"type": "reasoning", "id": id, "summary": []}).to_string();
        let item = item.to_string();
        let signature = self.pick(&[
            None,
            Some(""),
            Some("c2ln"),
            Some("reasoning"),
            Some(&item),
            Some(&item),
            Some(&bare_item),
        ]);
        match self.rng.u8(..8) {
            0 => json!({"type": "redacted_thinking", "data": self.pick(&["c2ln", ""])}),
            1 => {
                json!({"type": "thinking", "thinking": "", "thinkingSignature": signature, "redacted": true})
            }
            _ => {
                json!({"type": "thinking", "thinking": self.text(), "thinkingSignature": signature})
            }
        }
    }

    fn call(&mut self) -> Value {
        let id = match self.rng.u8(..8) {
            0 => self
                .pick(&["", "call_0", "call-0", "functions.read:0", "雨", "|", "a|b|c"])
                .to_owned(),
            1 => self.unique(&"long".repeat(30)),
            2 => self.unique("toolu_"),
            _ => format!("{}|{}", self.unique("call_"), self.unique("fc_")),
        };
        let name = self
            .pick(&["read", "read", "read", "", "my tool.v2", "雨", &"n".repeat(200)])
            .to_owned();
        let arguments = match self.rng.bool() {
            true => json!({"path": "HALF"}),
            false => self.pick(&[
                json!({}),
                json!(null),
                json!("{\"a\":1}"),
                json!("{\"a\":"),
                json!([1]),
                json!(7),
            ]),
        };
        let (kind, field) = self.pick(&[
            ("toolCall", "arguments"),
            ("toolCall", "arguments"),
            ("tool_use", "input"),
            ("functionCall", "none"),
        ]);
        let signature = self.pick(&[None, Some("c2ln"), Some("no base64")]);
        json!({"type": kind, "id": id, "name": name, field: arguments, "thoughtSignature": signature})
    }

    fn reply_and_results(&mut self) -> Vec<Value> {
        let calls: Vec<_> = (0..self.pick(&[0, 0, 1, 1, 3])).map(|_| self.call()).collect();
        let mut content = Vec::from_iter(self.rng.bool().then(|| self.thinking()));
        self.is_in_reply = true;
        content.extend((0..self.rng.usize(..3)).map(|_| self.block()));
        self.is_in_reply = false;
        content.extend(calls.iter().cloned());
        if self.rng.u8(..8) == 0 {
            self.rng.shuffle(&mut content);
        }
        let reply = json!({
            "role": "assistant",
            "content": content,
            "api": self.model.api().as_str(),
            "provider": self.model.provider(),
            "model": self.pick(&[self.model.id(), self.model.id(), "another"]),
            "stopReason": self.pick(&["stop", "stop", "toolUse", "toolUse", "length", "error", "aborted"]),
            "timestamp": self.rng.u8(..100),
        });
        let mut results = Vec::new();
        for call in &calls {
            match self.rng.u8(..6) {
                0 => {}
                1 => results.push(self.result(call, None)),
                _ => {
                    let answer = self.unique("answer ") + ".";
                    results.push(self.result(call, Some(&answer)));
                    self.answers.push(answer);
                }
            }
        }
        self.rng.shuffle(&mut results);
        // Only an id that no other call shares makes a repeat plain to see.
        let repeat = results.last().filter(|last| last.to_string().contains("toolu_")).cloned();
        [reply].into_iter().chain(results).chain(repeat).collect()
    }

    fn result(&mut self, call: &Value, answer: Option<&str>) -> Value {
        let content = match answer {
            Some(answer) => json!([self.block(), {"type": "text", "text": answer}]),
            None => self.input_content(),
        };
        let id_field = self.pick(&["toolCallId", "toolCallId", "tool_use_id"]);
        json!({"role": "toolResult", id_field: call["id"], "toolName": call["name"], "content": content, "isError": self.rng.bool()})
    }
}
