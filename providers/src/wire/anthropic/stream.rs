//! Folds a stream's events into the response that they stand for.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use turnkeep_transcript::Usage;

use crate::json::Object;
use crate::wire::reply::Reply;
use crate::wire::stream::{Fault, Fold, Pairs, Partial, Shown};

/// The state of a stream.
#[derive(Default)]
pub(crate) struct Stream {
    message: Object,
    usage: Object,
    /// The blocks so far, in order. One that was withdrawn is `None`.
    blocks: Vec<Option<OpenBlock>>,
    /// The position in `blocks` of each index, which a withdrawn block hands on to the next.
    positions: BTreeMap<u64, usize>,
    is_over: bool,
}

/// A content block whose pieces are still arriving.
struct OpenBlock {
    fields: Partial,
    is_text: bool,
    is_cited: bool,
    /// Whether the block before it is text, and if so whether that is cited.
    follows_cited: Option<bool>,
    has_shown: bool,
}

/// An event of any type.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default)]
    r#type: Cow<'a, str>,
    #[serde(default)]
    index: u64,
    #[serde(borrow, default)]
    delta: Pairs<'a>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Fold for Stream {
    fn event(&mut self, _name: &str, data: &str, shown: &mut Shown) -> Result<(), Fault> {
        let event: Event<'_> = serde_json::from_str(data)?;
        if let Some(error) = event.error {
            return Err(Fault::reported(error.get()));
        }
        match &*event.r#type {
            "content_block_delta" => self.delta(event.index, &event.delta, shown),
            "content_block_start" => {
                self.start(event.index, Object::parse(data).require("content_block")?, shown);
            }
            "content_block_stop" if Object::parse(data).get("incomplete") == Some(true) => {
                if let Some(position) = self.positions.remove(&event.index) {
                    self.blocks[position] = None;
                }
            }
            "message_start" => {
                self.message = Object::parse(data).require("message")?;
                self.usage = self.message.take("usage").unwrap_or_default();
                let content: Vec<Object> = self.message.take("content").unwrap_or_default();
                (0..).zip(content).for_each(|(index, block)| self.start(index, block, shown));
            }
            "message_delta" => {
                let mut rest = Object::parse(data).without(&["type"]);
                self.usage
                    .0
                    .extend(rest.take::<Object>("usage").unwrap_or_default().without_blanks().0);
                self.message
                    .0
                    .extend(rest.take::<Object>("delta").unwrap_or_default().without_blanks().0);
                self.message.0.extend(rest.only(&["context_management"]).without_blanks().0);
            }
            "message_stop" => self.is_over = true,
            _ => {}
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.is_over
    }

    fn finish(self: Box<Self>) -> Result<Reply, Fault> {
        if !self.is_over {
            return Err(Fault::BrokeOff);
        }
        let content = self.blocks.into_iter().flatten().map(|block| {
            let mut fields = block.fields.into_object();
            if let Some(json) =
                fields.take::<String>("partial_json").filter(|json| !json.trim().is_empty())
            {
                // Arguments that the output limit cut stay as text.
                match serde_json::from_str::<&RawValue>(&json) {
                    Ok(input) => fields.set("input", input),
                    Err(_) => fields.set("input", &json),
                }
            }
            fields
        });
        let mut response = self.message.with("content", &Vec::from_iter(content));
        if !self.usage.is_empty() {
            response.set("usage", &self.usage);
        }
        Ok(super::read(response)?)
    }

    fn into_usage(self: Box<Self>) -> Option<Usage> {
        (!self.usage.is_empty()).then(|| super::read::usage(&serde_json::json!(self.usage)))
    }
}

impl Stream {
    fn start(&mut self, index: u64, block: Object, shown: &mut Shown) {
        let (kind, text) = (block.text("type"), block.text("text"));
        match kind.as_str() {
            "tool_use" => shown.call(&block.text("id"), &block.text("name")),
            "thinking" => shown.reasoning(block.text("thinking")),
            _ => {}
        }
        let previous = self.blocks.last().and_then(Option::as_ref).filter(|block| block.is_text);
        let mut open = OpenBlock {
            is_text: kind == "text",
            is_cited: block.raw("citations").is_some(),
            follows_cited: previous.map(|block| block.is_cited),
            has_shown: false,
            fields: Partial::from(block),
        };
        open.show(text, shown);
        self.positions.insert(index, self.blocks.len());
        self.blocks.push(Some(open));
    }

    fn delta(&mut self, index: u64, delta: &Pairs<'_>, shown: &mut Shown) {
        let Some(block) = self.positions.get(&index).and_then(|at| self.blocks[*at].as_mut())
        else {
            return;
        };
        let is_whole = delta.get("type").is_some_and(|kind| {
            matches!(kind.get(), "\"signature_delta\"" | "\"compaction_delta\"")
        });
        for (name, value) in delta.iter() {
            match name {
                "type" => {}
                "citation" => {
                    block.is_cited = true;
                    block.fields.push("citations", value);
                }
                _ if is_whole => block.fields.replace(name, value),
                _ => match (name, block.fields.append(name, value)) {
                    ("text", Some(piece)) => block.show(piece, shown),
                    ("thinking", Some(piece)) => shown.reasoning(piece),
                    _ => {}
                },
            }
        }
    }
}

impl OpenBlock {
    fn show(&mut self, piece: String, shown: &mut Shown) {
        if !self.is_text || piece.is_empty() {
            return;
        }
        let continues = self.follows_cited.is_some_and(|is_cited| is_cited || self.is_cited);
        if !std::mem::replace(&mut self.has_shown, true) && !continues {
            shown.new_block();
        }
        shown.text(piece);
    }
}
