//! Folds a stream's chunks into the response that they stand for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::REASONING_FIELDS;
use crate::json::Object;
use crate::wire::reply::{Reply, json_text};
use crate::wire::stream::{Fault, Fold, Pairs, Partial, Shown};

/// How far back a piece with no index is matched to a call by its id.
const MOST_INTERLEAVED_CALLS: usize = 128;

/// The state of a stream.
#[derive(Default)]
pub(crate) struct Stream {
    response: Object,
    choices: BTreeMap<u64, Choice>,
    is_over: bool,
}

/// A completion whose pieces are still arriving.
#[derive(Default)]
struct Choice {
    ending: Object,
    message: Partial,
    /// The content so far, as runs of one type: `text`, or Mistral's `thinking`.
    content: Vec<(bool, String)>,
    other_content: Vec<Object>,
    calls: Vec<Call>,
    /// The position in `calls` of the call that each index stands for now.
    call_positions: BTreeMap<u64, usize>,
    details: Vec<Detail>,
    audio: Partial,
}

/// A tool call whose pieces are still arriving.
#[derive(Default)]
struct Call {
    id: String,
    name: String,
    is_custom: bool,
    fields: Partial,
    inner: Partial,
}

/// An entry of `reasoning_details` whose pieces are still arriving.
struct Detail {
    /// Its `index` and `type`, which its later pieces repeat.
    key: String,
    fields: Partial,
}

/// A chunk, without the fields that every chunk repeats.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    choices: Option<Vec<ChoiceChunk<'a>>>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
    #[serde(borrow)]
    x_groq: Option<&'a RawValue>,
    #[serde(borrow)]
    citations: Option<&'a RawValue>,
    #[serde(borrow)]
    search_results: Option<&'a RawValue>,
}

/// A chunk's piece of one completion.
#[derive(Deserialize)]
struct ChoiceChunk<'a> {
    index: Option<u64>,
    #[serde(borrow, default)]
    delta: Pairs<'a>,
    finish_reason: Option<String>,
    native_finish_reason: Option<String>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
}

impl Fold for Stream {
    fn event(&mut self, name: &str, data: &str, shown: &mut Shown) -> Result<(), Fault> {
        if data.trim() == "[DONE]" {
            self.is_over = true;
            return Ok(());
        }
        let chunk: Chunk<'_> = serde_json::from_str(data)?;
        let choices = chunk.choices.unwrap_or_default();
        if let Some(error) = chunk.error.or_else(|| choices.iter().find_map(|choice| choice.error))
        {
            return Err(Fault::reported(error.get()));
        } else if name == "error" || chunk.object.is_some_and(|kind| kind.get() == "\"error\"") {
            return Err(Fault::reported(data));
        }
        // Azure opens with a chunk whose id and model are empty.
        if self.response.raw("id").is_none() && self.choices.is_empty() {
            self.response.0.extend(Object::parse(data).only(&["id", "model"]).without_blanks().0);
        }
        let usage = chunk.usage.or_else(|| choices.iter().find_map(|choice| choice.usage));
        let latest = [
            ("usage", usage),
            ("x_groq", chunk.x_groq),
            ("citations", chunk.citations),
            ("search_results", chunk.search_results),
        ];
        for (name, value) in latest.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            self.response.set(name, value);
        }
        for piece in choices {
            let index = piece.index.unwrap_or(0);
            let is_first = self.choices.keys().next().is_none_or(|first| index <= *first);
            let choice = self.choices.entry(index).or_default();
            match is_first {
                true => choice.absorb(&piece.delta, shown)?,
                false => choice.absorb(&piece.delta, &mut Shown::default())?,
            }
            for (name, word) in [
                ("finish_reason", piece.finish_reason),
                ("native_finish_reason", piece.native_finish_reason),
            ] {
                match word.as_deref() {
                    None | Some("") => {}
                    Some("error") => {
                        return Err(Fault::reported("the stream ended with a server error"));
                    }
                    Some(word) => choice.ending.set(name, word),
                }
            }
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.is_over
    }

    fn finish(self: Box<Self>) -> Result<Reply, Fault> {
        // Some servers send only one of the two signs of an end.
        let has_ended = self
            .choices
            .values()
            .next()
            .is_some_and(|first| self.is_over || !first.ending.is_empty());
        if !has_ended {
            return Err(Fault::BrokeOff);
        }
        let choices = self
            .choices
            .into_iter()
            .map(|(index, choice)| choice.into_object().with("index", &index));
        Ok(super::read(self.response.with("choices", &Vec::from_iter(choices)))?)
    }
}

impl Choice {
    fn absorb(&mut self, delta: &Pairs<'_>, shown: &mut Shown) -> serde_json::Result<()> {
        // A server may send one piece of reasoning in two fields.
        let (mut thought, mut detailed) = (None, None);
        for (name, value) in delta.iter() {
            match name {
                "role" | "padding" => {}
                "content" if value.get().starts_with('[') => {
                    self.content_parts(serde_json::from_str(value.get())?, shown);
                }
                "content" => self.content(false, serde_json::from_str(value.get())?, shown),
                "tool_calls" => {
                    let pieces: Vec<Pairs<'_>> = serde_json::from_str(value.get())?;
                    pieces.iter().try_for_each(|piece| self.call(piece, shown))?;
                }
                "function_call" => {
                    let piece = json_text(&Object::default().with("function", value));
                    if value.get().contains("\"name\"") || !self.calls.is_empty() {
                        self.call(&serde_json::from_str(&piece)?, shown)?;
                    }
                }
                "reasoning_details" => {
                    let pieces: Vec<Pairs<'_>> = serde_json::from_str(value.get())?;
                    detailed = Some(pieces.iter().filter_map(|piece| self.detail(piece)).collect());
                }
                "audio" => {
                    for (name, value) in serde_json::from_str::<Pairs<'_>>(value.get())?.iter() {
                        match name {
                            "transcript" => {
                                self.content(false, serde_json::from_str(value.get())?, shown)
                            }
                            // Each piece of the sound is encoded by itself, and is for playing as it comes.
                            "data" => {}
                            _ => self.audio.replace(name, value),
                        }
                    }
                }
                _ if REASONING_FIELDS.contains(&name) => {
                    thought = thought
                        .or(self.message.append(name, value).filter(|piece| !piece.is_empty()));
                }
                "refusal" => _ = self.message.append(name, value),
                "channel" => self.message.replace(name, value),
                _ => self.message.append_unless_repeated(name, value),
            }
        }
        shown.reasoning(thought.or(detailed).unwrap_or_default());
        Ok(())
    }

    fn content_parts(&mut self, parts: Vec<Object>, shown: &mut Shown) {
        for part in parts {
            match part.text("type").as_str() {
                "text" => self.content(false, part.text("text"), shown),
                "thinking" => {
                    let pieces: Vec<Object> = part.get("thinking").unwrap_or_default();
                    self.content(
                        true,
                        pieces.iter().map(|piece| piece.text("text")).collect(),
                        shown,
                    );
                }
                _ => self.other_content.push(part),
            }
        }
    }

    fn content(&mut self, is_thinking: bool, piece: String, shown: &mut Shown) {
        match self.content.last_mut() {
            _ if piece.is_empty() => return,
            Some((was_thinking, run)) if *was_thinking == is_thinking => run.push_str(&piece),
            _ => {
                shown.new_block();
                self.content.push((is_thinking, piece.clone()));
            }
        }
        if is_thinking { shown.reasoning(piece) } else { shown.text(piece) }
    }

    /// Adds a piece of a call. Some servers give no index, or the same for all, so a new id or a new
    /// name opens a call too.
    fn call(&mut self, piece: &Pairs<'_>, shown: &mut Shown) -> serde_json::Result<()> {
        let index = piece.get("index").and_then(|index| index.get().parse::<u64>().ok());
        let id = piece.text("id");
        let known = match index {
            Some(index) => self.call_positions.get(&index).copied(),
            None => {
                let mut recent = self.calls.iter().enumerate().rev().take(MOST_INTERLEAVED_CALLS);
                let named = recent.find(|(_, call)| !id.is_empty() && call.id == id);
                named.map(|(position, _)| position).or(self.calls.len().checked_sub(1))
            }
        };
        let function =
            piece.get("function").map(|inner| serde_json::from_str::<Pairs<'_>>(inner.get()));
        let name = function.transpose()?.map(|inner| inner.text("name")).unwrap_or_default();
        let agree = |one: &str, other: &str| one.is_empty() || other.is_empty() || one == other;
        let is_same =
            |at: &usize| agree(&id, &self.calls[*at].id) && agree(&name, &self.calls[*at].name);
        let position = known.filter(is_same).unwrap_or(self.calls.len());
        if position == self.calls.len() {
            self.calls.push(Call::default());
            self.call_positions.extend(index.map(|index| (index, position)));
        }
        let call = &mut self.calls[position];
        if !id.is_empty() {
            call.id = id;
        }
        for (name, value) in piece.iter() {
            match name {
                "index" | "id" | "type" => {}
                "function" | "custom" => {
                    let inner: Pairs<'_> = serde_json::from_str(value.get())?;
                    if call.name.is_empty() {
                        (call.name, call.is_custom) = (inner.text("name"), name == "custom");
                        shown.call(&call.id, &call.name);
                    }
                    for (name, value) in inner.iter().filter(|(name, _)| *name != "name") {
                        call.inner.append(name, value);
                    }
                }
                _ => call.fields.replace(name, value),
            }
        }
        Ok(())
    }

    /// Adds a piece of `reasoning_details`, and returns its text. An encrypted entry comes whole.
    fn detail(&mut self, piece: &Pairs<'_>) -> Option<String> {
        let key: String = ["index", "type"]
            .iter()
            .filter_map(|name| piece.get(name))
            .map(RawValue::get)
            .collect();
        if piece.get("data").is_some() || self.details.last().is_none_or(|last| last.key != key) {
            self.details.push(Detail { key, fields: Partial::default() });
        }
        let (fields, mut text) = (&mut self.details.last_mut()?.fields, None);
        for (name, value) in piece.iter() {
            match name {
                "text" | "summary" => text = fields.append(name, value),
                _ if value.get() == "\"\"" => {}
                _ => fields.replace(name, value),
            }
        }
        text
    }

    fn into_object(self) -> Object {
        let runs = self.content.into_iter().map(|(is_thinking, text)| match is_thinking {
            true => Object::default()
                .with("type", "thinking")
                .with("thinking", &json!([{ "text": text }])),
            false => Object::default().with("type", "text").with("text", &text),
        });
        let calls = self
            .calls
            .into_iter()
            .filter(|call| !call.id.is_empty() || !call.name.is_empty())
            .map(|call| {
                let (kind, inner) =
                    (if call.is_custom { "custom" } else { "function" }, call.inner.into_object());
                call.fields
                    .into_object()
                    .with("id", &call.id)
                    .with(kind, &inner.with("name", &call.name))
            });
        let details = self.details.into_iter().map(|detail| detail.fields.into_object());
        let message = (self.message.into_object())
            .with("content", &Vec::from_iter(runs.chain(self.other_content)))
            .with("tool_calls", &Vec::from_iter(calls))
            .with("reasoning_details", &Vec::from_iter(details))
            .with("audio", &self.audio.into_object());
        self.ending.with("message", &message)
    }
}
