//! Folds a stream's partial responses into the response that they stand for.

use serde::Deserialize;
use serde_json::value::RawValue;
use turnkeep_transcript::Usage;

use crate::json::Object;
use crate::wire::reply::Reply;
use crate::wire::stream::{Fault, Fold, Pairs, Partial, Shown};

/// The state of a stream, which has no event that ends it.
#[derive(Default)]
pub(crate) struct Stream {
    response: Partial,
    candidate: Partial,
    parts: Vec<Partial>,
    /// Whether the last part is unsigned text, and if so whether it is a thought.
    open_text: Option<bool>,
    is_after_text: bool,
}

/// The `content` of a candidate.
#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow, default)]
    parts: Vec<Pairs<'a>>,
}

impl Fold for Stream {
    fn event(&mut self, _name: &str, data: &str, shown: &mut Shown) -> Result<(), Fault> {
        for (name, value) in serde_json::from_str::<Pairs<'_>>(data)?.iter() {
            match name {
                "error" => return Err(Fault::reported(value.get())),
                "candidates" => {
                    let candidates: Vec<Pairs<'_>> = serde_json::from_str(value.get())?;
                    let is_first =
                        |it: &&Pairs<'_>| it.get("index").is_none_or(|index| index.get() == "0");
                    candidates
                        .iter()
                        .filter(is_first)
                        .try_for_each(|it| self.candidate(it, shown))?;
                }
                _ => self.response.replace(name, value),
            }
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>) -> Result<Reply, Fault> {
        let (response, candidate) = (self.response.into_object(), self.candidate.into_object());
        let is_blocked = response
            .get::<Object>("promptFeedback")
            .is_some_and(|it| it.raw("blockReason").is_some());
        if candidate.raw("finishReason").is_none() && !is_blocked {
            return Err(Fault::BrokeOff);
        }
        let parts = Vec::from_iter(self.parts.into_iter().map(Partial::into_object));
        let candidate = candidate.with("content", &Object::default().with("parts", &parts));
        Ok(super::read(response.with("candidates", &[candidate]))?)
    }

    fn into_usage(self: Box<Self>) -> Option<Usage> {
        self.response.into_object().get("usageMetadata").as_ref().map(super::read::usage)
    }
}

impl Stream {
    fn candidate(&mut self, candidate: &Pairs<'_>, shown: &mut Shown) -> Result<(), Fault> {
        for (name, value) in candidate.iter() {
            match name {
                "content" => {
                    let content: Content<'_> = serde_json::from_str(value.get())?;
                    content.parts.iter().try_for_each(|part| self.part(part, shown))?;
                }
                _ if value.get() == "{}" => {}
                _ => self.candidate.replace(name, value),
            }
        }
        Ok(())
    }

    /// Adds a part. Text joins the part before it, unless either has more than text in it.
    fn part(&mut self, part: &Pairs<'_>, shown: &mut Shown) -> Result<(), Fault> {
        let (text, is_thought) =
            (part.get("text"), part.get("thought").map(RawValue::get) == Some("true"));
        let is_bare =
            text.is_some() && part.iter().all(|(name, _)| matches!(name, "text" | "thought"));
        if is_bare && text.map(RawValue::get) == Some("\"\"") {
            return Ok(());
        }
        if let Some(call) = part.get("functionCall").map(|call| Object::parse(call.get())) {
            if call.raw("partialArgs").is_some() || call.get("willContinue") == Some(true) {
                return Err(Fault::Malformed(
                    "arguments come in pieces; turn `streamFunctionCallArguments` off".into(),
                ));
            }
            shown.call(&call.text("id"), &call.text("name"));
        }
        if !is_bare || self.open_text != Some(is_thought) {
            self.parts.push(Partial::default());
        }
        self.open_text = is_bare.then_some(is_thought);
        let is_text = text.is_some() && !is_thought;
        if !std::mem::replace(&mut self.is_after_text, is_text) {
            shown.new_block();
        }
        let Some(open) = self.parts.last_mut() else { return Ok(()) };
        for (name, value) in part.iter() {
            match name {
                "text" if is_thought => {
                    shown.reasoning(open.append(name, value).unwrap_or_default())
                }
                "text" => shown.text(open.append(name, value).unwrap_or_default()),
                _ => open.replace(name, value),
            }
        }
        Ok(())
    }
}
