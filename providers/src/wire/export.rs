//! Writes a history of any length in an API's format, a piece at a time.

use turnkeep_transcript::{Item, Role};

use super::BodyInput;
use crate::hygiene::{Repair, for_export};
use crate::model::Model;

/// The size from which the messages that are held are written out.
const PIECE_BYTES: u64 = 1 << 20;

/// An encoder of one JSON object, whose only field is the API's list of messages.
#[derive(Debug)]
pub struct HistoryWriter {
    model: Model,
    held: Vec<Item>,
    held_bytes: u64,
    has_opened: bool,
    has_elements: bool,
    repairs: Vec<Repair>,
}

impl HistoryWriter {
    /// Creates an encoder for the API of `model`.
    pub fn new(model: Model) -> Self {
        let (held, repairs) = Default::default();
        Self { model, held, held_bytes: 0, has_opened: false, has_elements: false, repairs }
    }

    /// Takes the next message, and appends whatever text is ready to `output`.
    pub fn push(&mut self, item: Item, output: &mut Vec<u8>) {
        let roles = self.held.last().map(|last| (last.message().role(), item.message().role()));
        // No API joins these neighbours, and neither pair parts a call from its result.
        let is_seam = matches!(
            roles,
            Some((Role::Assistant, Role::User) | (Role::ToolResult, Role::Assistant))
        );
        if is_seam && self.held_bytes >= PIECE_BYTES {
            self.write_held(output);
        }
        self.held_bytes += item.message().json_len();
        self.held.push(item);
    }

    /// Appends the rest of the text to `output`.
    pub fn finish(&mut self, output: &mut Vec<u8>) {
        self.write_held(output);
        output.extend_from_slice(b"]}\n");
    }

    /// Returns the changes that the messages so far have needed.
    pub fn repairs(&self) -> &[Repair] {
        &self.repairs
    }

    fn write_held(&mut self, output: &mut Vec<u8>) {
        let (items, repairs) =
            for_export(&std::mem::take(&mut self.held), &self.model).into_parts();
        self.repairs.extend(repairs);
        self.held_bytes = 0;
        let history = BodyInput::new(&self.model, &items, 1).into_history();
        let json = serde_json::to_string(&history).expect("stored messages are valid JSON");
        let (opening, rest) = json.split_once('[').expect("a history is an object with one list");
        let elements = rest.strip_suffix("]}").unwrap_or(rest);
        if !std::mem::replace(&mut self.has_opened, true) {
            output.extend(opening.bytes().chain([b'[']));
        }
        if !elements.is_empty() {
            output.extend(std::mem::replace(&mut self.has_elements, true).then_some(b','));
            output.extend_from_slice(elements.as_bytes());
        }
    }
}
