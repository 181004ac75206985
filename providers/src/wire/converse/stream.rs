//! Folds a stream's events into the response that they stand for.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::read::is_hosts_call;
use crate::json::Object;
use crate::wire::reply::Reply;
use crate::wire::stream::{Fault, Fold, Pairs, Partial, Shown};

/// The state of a stream.
#[derive(Default)]
pub(crate) struct Stream {
    response: Object,
    blocks: BTreeMap<u64, OpenBlock>,
}

/// A content block whose pieces are still arriving.
#[derive(Default)]
struct OpenBlock {
    /// The one field of the finished block, such as `toolUse`. It is empty for text.
    kind: String,
    fields: Partial,
    /// Redacted reasoning, whose pieces are each encoded by themselves.
    redacted: Vec<u8>,
    is_cited: bool,
    has_shown: bool,
}

/// An event about a content block.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlockEvent<'a> {
    #[serde(default)]
    content_block_index: u64,
    #[serde(borrow, default, alias = "start")]
    delta: Pairs<'a>,
}

impl Fold for Stream {
    fn event(&mut self, name: &str, data: &str, shown: &mut Shown) -> Result<(), Fault> {
        match name {
            "contentBlockStart" | "contentBlockDelta" => {
                let event: BlockEvent<'_> = serde_json::from_str(data)?;
                let previous = self.blocks.range(..event.content_block_index).next_back();
                let follows_cited =
                    previous.filter(|(_, it)| it.kind.is_empty()).map(|(_, it)| it.is_cited);
                let block = self.blocks.entry(event.content_block_index).or_default();
                for (kind, value) in event.delta.iter() {
                    block.absorb(kind, value, follows_cited, shown)?;
                    if let ("contentBlockStart", "toolUse") = (name, kind) {
                        let call = Some(Object::parse(value.get())).filter(is_hosts_call);
                        call.inspect(|call| {
                            shown.call(&call.text("toolUseId"), &call.text("name"))
                        });
                    }
                }
            }
            // The field `p` is padding.
            "messageStop" | "metadata" => {
                self.response.0.extend(serde_json::from_str::<Object>(data)?.without(&["p"]).0)
            }
            _ => {}
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.response.raw("stopReason").is_some() && self.response.raw("usage").is_some()
    }

    fn finish(self: Box<Self>) -> Result<Reply, Fault> {
        self.response.raw("stopReason").ok_or(Fault::BrokeOff)?;
        let content = Vec::from_iter(self.blocks.into_values().map(OpenBlock::into_object));
        let output =
            Object::default().with("message", &Object::default().with("content", &content));
        Ok(super::read(self.response.with("output", &output))?)
    }
}

impl OpenBlock {
    /// Adds a piece. `follows_cited` is whether the block before is text, and if so whether it is cited.
    fn absorb(
        &mut self,
        kind: &str,
        value: &RawValue,
        follows_cited: Option<bool>,
        shown: &mut Shown,
    ) -> Result<(), Fault> {
        if !matches!(kind, "text" | "citation") && self.kind.is_empty() {
            self.kind = kind.to_owned();
        }
        match kind {
            "text" => {
                let continues = follows_cited.is_some_and(|is_cited| is_cited || self.is_cited);
                if !std::mem::replace(&mut self.has_shown, true) && !continues {
                    shown.new_block();
                }
                shown.text(self.fields.append(kind, value).unwrap_or_default());
            }
            "citation" => {
                self.is_cited = true;
                self.fields.push("citations", value);
            }
            _ if !value.get().starts_with('{') => _ = self.fields.append("content", value),
            _ => {
                for (name, value) in serde_json::from_str::<Pairs<'_>>(value.get())?.iter() {
                    match (kind, name) {
                        ("reasoningContent", "text") => {
                            shown.reasoning(self.fields.append(name, value).unwrap_or_default())
                        }
                        ("reasoningContent", "redactedContent") => {
                            let piece: String = serde_json::from_str(value.get())?;
                            let outcome = STANDARD.decode_vec(piece, &mut self.redacted);
                            outcome.map_err(|cause| {
                                Fault::Malformed(format!("redacted reasoning: {cause}"))
                            })?;
                        }
                        _ => _ = self.fields.append(name, value),
                    }
                }
            }
        }
        Ok(())
    }

    fn into_object(self) -> Object {
        let (block, mut fields) = (Object::default(), self.fields.into_object());
        match self.kind.as_str() {
            "" if self.is_cited => {
                let content = json!([{"text": fields.take_text("text")}]);
                block.with("citationsContent", &fields.with("content", &content))
            }
            "" => block.with("text", &fields.text("text")),
            "reasoningContent" if self.redacted.is_empty() => {
                block.with(&self.kind, &Object::default().with("reasoningText", &fields))
            }
            "reasoningContent" => {
                block.with(&self.kind, &json!({"redactedContent": STANDARD.encode(self.redacted)}))
            }
            "toolUse" => {
                let json = fields.text("input");
                if let Ok(input) =
                    serde_json::from_str::<&RawValue>(if json.is_empty() { "{}" } else { &json })
                {
                    fields.set("input", input);
                }
                block.with(&self.kind, &fields)
            }
            kind => block.with(kind, &fields),
        }
    }
}
