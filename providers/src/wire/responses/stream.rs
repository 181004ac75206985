//! Folds a stream's events into the response that they stand for.
//!
//! The deltas are only for display. The reply is made of the items as each is done.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::read::{is_hosts_call, part_texts, take_ids, tool_name};
use crate::json::Object;
use crate::wire::reply::Reply;
use crate::wire::stream::{Fault, Fold, Shown};

/// The state of a stream.
#[derive(Default)]
pub(crate) struct Stream {
    done: BTreeMap<u64, Box<RawValue>>,
    /// The response as the last event gave it.
    response: Option<Object>,
    is_commentary: bool,
    /// Whether any of the open item has been shown.
    has_shown: bool,
}

/// An event of any type.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default)]
    r#type: Cow<'a, str>,
    output_index: Option<u64>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    item: Option<&'a RawValue>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Fold for Stream {
    fn event(&mut self, _name: &str, data: &str, shown: &mut Shown) -> Result<(), Fault> {
        if data.trim() == "[DONE]" {
            return Ok(());
        }
        let event: Event<'_> = serde_json::from_str(data)?;
        let piece = || serde_json::from_str::<String>(event.delta.map_or("\"\"", RawValue::get));
        let object = |json: Option<&RawValue>| Object::parse(json.map_or("", RawValue::get));
        match event.r#type.trim_start_matches("response.") {
            "output_text.delta" => self.show_text(piece()?, shown),
            "reasoning_summary_text.delta" | "reasoning_text.delta" | "reasoning.delta" => {
                shown.reasoning(piece()?);
            }
            "output_item.added" => {
                self.has_shown = false;
                self.open(object(event.item), shown);
            }
            "output_item.done" => {
                // A server may send an item whole, with no event before this one.
                let item = object(event.item);
                if !self.has_shown {
                    let parts = item
                        .get::<Vec<Object>>("content")
                        .filter(|_| item.text("type") == "message");
                    self.open(item, shown);
                    self.show_text(part_texts(&parts.unwrap_or_default()), shown);
                }
                self.has_shown = false;
                let next = self.done.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
                let index = event.output_index.filter(|index| !self.done.contains_key(index));
                self.done.extend(event.item.map(|item| (index.unwrap_or(next), item.to_owned())));
            }
            "completed" | "incomplete" | "done" => self.response = Some(object(event.response)),
            "failed" => {
                let error =
                    object(event.response).take_raw("error").filter(|error| error.get() != "null");
                return Err(Fault::reported(
                    error.as_ref().map_or("the response failed with a server error", |it| it.get()),
                ));
            }
            "error" | "" if event.r#type == "error" || event.error.is_some() => {
                return Err(Fault::reported(event.error.map_or(data, RawValue::get)));
            }
            _ => {}
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.response.is_some()
    }

    fn finish(self: Box<Self>) -> Result<Reply, Fault> {
        let mut response = self.response.ok_or(Fault::BrokeOff)?;
        // ChatGPT's backend ends with no output, and an item that the limit cut may never be done.
        if response
            .get::<Vec<Box<RawValue>>>("output")
            .is_none_or(|output| output.len() <= self.done.len())
        {
            response.set("output", &Vec::from_iter(self.done.values()));
        }
        Ok(super::read(response)?)
    }
}

impl Stream {
    fn open(&mut self, mut item: Object, shown: &mut Shown) {
        self.is_commentary = item.text("phase") == "commentary";
        shown.new_block();
        if is_hosts_call(&item) {
            self.has_shown = true;
            shown.call(&take_ids(&mut item), &tool_name(&item));
        }
    }

    fn show_text(&mut self, piece: String, shown: &mut Shown) {
        self.has_shown = true;
        if self.is_commentary { shown.reasoning(piece) } else { shown.text(piece) }
    }
}
