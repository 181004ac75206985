//! Decodes a stored object in one pass.
//!
//! Strings, content blocks and a nested message are decoded. Every other value stays as its JSON
//! text, so big integers and odd numbers survive, and nobody pays for a value that nobody reads.
//!
//! The parser is jiter, which gets through text with many escapes twice as fast as serde_json.

use jiter::{Jiter, JiterError, Peek};
use smol_str::SmolStr;

use super::json_text::mend_surrogates;
use super::object::{Field, Object};
use super::{Block, Message};

pub(crate) const MAX_DEPTH: usize = 512;

/// The kind of object being decoded, which decides how its fields are decoded.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Entry,
    Message,
    Block,
    /// The `source` of a media block.
    Source,
}

/// An error in decoding a stored object.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("{0}")]
    Syntax(Box<JiterError>),
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

impl From<JiterError> for DecodeError {
    fn from(error: JiterError) -> Self {
        Self::Syntax(Box::new(error))
    }
}

/// A result with a [`DecodeError`].
type Result<T> = std::result::Result<T, DecodeError>;

impl Shape {
    /// Decodes one line of JSON. A lone surrogate escape reads as U+FFFD.
    pub(crate) fn decode(self, json: &str) -> Result<Object> {
        let whole = |json: &str| -> Result<Object> {
            let mut decoder = Decoder { json, parser: Jiter::new(json.as_bytes()) };
            let object = decoder.object(self, 1)?;
            decoder.parser.finish()?;
            Ok(object)
        };
        whole(json).or_else(|_| whole(&mend_surrogates(json)))
    }

    fn usual_field_count(self) -> usize {
        match self {
            Self::Entry => 5,
            Self::Message => 8,
            Self::Block | Self::Source => 4,
        }
    }
}

/// A decoder of one JSON line. Each `depth` is that of the value about to be read, from 1.
struct Decoder<'a> {
    json: &'a str,
    parser: Jiter<'a>,
}

impl Decoder<'_> {
    fn object(&mut self, shape: Shape, depth: usize) -> Result<Object> {
        let mut object = Object::with_capacity(shape.usual_field_count());
        let mut next_name = self.parser.next_object()?.map(SmolStr::new);
        while let Some(name) = next_name {
            let start = self.parser.peek()?;
            let field = match (shape, name.as_str(), start) {
                (Shape::Block, "arguments" | "input", _) => self.undecoded(start, depth + 1)?,
                (Shape::Block, "source", Peek::Object) => {
                    Field::Block(self.object(Shape::Source, depth + 1)?)
                }
                (Shape::Entry, "message", Peek::Object) => {
                    Field::Message(Message::from_object(self.object(Shape::Message, depth + 1)?))
                }
                (Shape::Entry | Shape::Message, "content", Peek::Array) => {
                    Field::Blocks(self.blocks(depth + 1)?)
                }
                _ => self.text_or_undecoded(start, depth + 1)?,
            };
            object.push(name, field);
            next_name = self.parser.next_key()?.map(SmolStr::new);
        }
        Ok(object)
    }

    fn blocks(&mut self, depth: usize) -> Result<Vec<Block>> {
        let mut blocks = Vec::with_capacity(2);
        let mut next = self.parser.known_array()?;
        while let Some(start) = next {
            blocks.push(Block::from_field(match start {
                Peek::Object => Field::Block(self.object(Shape::Block, depth + 1)?),
                _ => self.text_or_undecoded(start, depth + 1)?,
            }));
            next = self.parser.array_step()?;
        }
        Ok(blocks)
    }

    fn text_or_undecoded(&mut self, start: Peek, depth: usize) -> Result<Field> {
        match start {
            Peek::String => Ok(self.parser.known_str()?.into()),
            _ => self.undecoded(start, depth),
        }
    }

    fn undecoded(&mut self, start: Peek, depth: usize) -> Result<Field> {
        let offset = self.parser.current_index();
        self.skip(start, depth)?;
        Ok(Field::Json(self.json[offset..self.parser.current_index()].into()))
    }

    /// Skips a value, since the parser's own skipping has a lower depth limit than ours.
    fn skip(&mut self, start: Peek, depth: usize) -> Result<()> {
        match start {
            Peek::Object | Peek::Array if depth > MAX_DEPTH => return Err(DecodeError::TooDeep),
            Peek::Object => {
                let mut has_field = self.parser.next_object()?.is_some();
                while has_field {
                    let start = self.parser.peek()?;
                    self.skip(start, depth + 1)?;
                    has_field = self.parser.next_key()?.is_some();
                }
            }
            Peek::Array => {
                let mut next = self.parser.known_array()?;
                while let Some(start) = next {
                    self.skip(start, depth + 1)?;
                    next = self.parser.array_step()?;
                }
            }
            _ => self.parser.known_skip(start)?,
        }
        Ok(())
    }
}
