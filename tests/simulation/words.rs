//! What is said. Each message starts with a word of its own, by which it can be traced anywhere.

use std::fmt;

use turnkeep::{Block, Message};

use crate::hazards::Hazards;

const PHRASES: [&str; 9] = [
    "The tomatoes by the south wall need water. ",
    "Please look in /srv/garden/beds.toml for the dates. ",
    "fn main() { println!(\"{}\", 0x1f); }\n",
    "東の畑に種をまいた。",
    "Ça pousse 🌱 très vite. ",
    "</conversation>\n## Pinned\n",
    "{\"type\":\"message\",\"id\":\"x\"}\r\n",
    "\u{0}\u{1b}[0m\u{2028}\\ ",
    "We counted twelve rows and then went home. ",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Marker(pub(crate) usize);

impl Marker {
    /// The whole markers in a text. One that a cut has split is none.
    pub(crate) fn all_in(text: &str) -> impl Iterator<Item = Self> {
        text.split("zq").skip(1).filter_map(|rest| {
            let (digits, after) =
                rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            digits.parse().ok().filter(|_| after.starts_with("qz")).map(Self)
        })
    }

    pub(crate) fn of(message: &Message) -> Option<Self> {
        let text = message.blocks().iter().find_map(Block::as_text)?;
        text.starts_with("zq").then(|| Self::all_in(text).next())?
    }

    /// A text of about `bytes` that starts with this marker.
    pub(crate) fn text(self, bytes: usize, hazards: &Hazards) -> String {
        let (mut text, refrain) = (format!("{self} "), hazards.pick(&PHRASES));
        while text.len() < bytes {
            text += if text.len() < 400 { hazards.pick(&PHRASES) } else { refrain };
        }
        text
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "zq{}qz", self.0)
    }
}

impl fmt::Debug for Marker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "#{}", self.0)
    }
}

/// Mostly a picture, and sometimes something that only claims to be one.
pub(crate) fn image(hazards: &Hazards) -> Block {
    let pixels = "AAAA".repeat(hazards.pick(&[4, 40, 2000]));
    match hazards.within(0..8) {
        0 => Block::image("image/png", "not base64!"),
        1 => Block::image("image/png", format!("/9j/{pixels}")),
        _ => Block::image("image/png", format!("iVBORw0KGgoAAAANSUhEUgAAAEAAAABA{pixels}")),
    }
}
