//! The person who wrote a user message.

use std::fmt;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Message;

/// The field in which OpenClaw keeps what it knows about a message's origin.
const ORIGIN: &str = "__openclaw";

/// The person who wrote a user message, by which a group's members are told apart.
///
/// ```
/// use turnkeep::{Message, Sender};
///
/// let message = Message::user("I'll bring seeds.").with_sender(&Sender::new("41").with_name("Ada"));
/// assert_eq!(message.sender().unwrap().to_string(), "Ada (41)");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sender {
    id: String,
    name: Option<String>,
}

impl Sender {
    /// Creates a sender from the id that the channel has for them.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), name: None }
    }

    /// Sets the name that the sender goes by.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Returns the channel's id for the sender.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the name that the sender goes by. People choose their own, so two may share one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

impl fmt::Display for Sender {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(formatter, "{name} ({})", self.id),
            None => formatter.pad(&self.id),
        }
    }
}

impl Message {
    /// Returns a copy that names its sender.
    #[must_use]
    pub fn with_sender(&self, sender: &Sender) -> Self {
        let mut origin: Map<String, Value> = self.field(ORIGIN).unwrap_or_default();
        origin.insert("senderId".into(), sender.id().into());
        match sender.name() {
            Some(name) => origin.insert("senderName".into(), name.into()),
            None => origin.remove("senderName"),
        };
        self.with_field(ORIGIN, origin)
    }

    /// Returns who wrote the message, if the host or OpenClaw named them.
    pub fn sender(&self) -> Option<Sender> {
        /// The fields of the origin that name a sender.
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Origin {
            sender_id: Value,
            #[serde(default)]
            sender_name: Value,
        }
        let Origin { sender_id, sender_name } = self.field(ORIGIN)?;
        let id = match sender_id {
            Value::String(id) => id,
            Value::Number(id) => id.to_string(),
            _ => return None,
        };
        let name = sender_name.as_str().filter(|name| !name.trim().is_empty());
        Some(Sender { id, name: name.map(str::to_owned) })
    }
}
