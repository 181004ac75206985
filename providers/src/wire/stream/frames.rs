//! Decodes the binary frames of Amazon's event streams.
//!
//! The format is at <https://smithy.io/2.0/aws/amazon-eventstream.html>. Amazon's own crate for it
//! would bring an HTTP and a date library into the default build.

use super::{Fault, ReplyStream};
use crate::failure::Failure;

/// The total length, the headers' length, and a checksum of those two.
const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

/// A decoder of frames, which holds the bytes of an unfinished one.
#[derive(Default)]
pub(super) struct FrameDecoder {
    frame: Vec<u8>,
}

impl FrameDecoder {
    /// Takes bytes up to the end of the next frame, and hands its event's type and payload to `handle`.
    /// Returns whether a frame was complete.
    pub(super) fn next(
        &mut self,
        bytes: &mut &[u8],
        handle: impl FnOnce(&str, &str) -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        if !self.fill_to(PRELUDE_BYTES, bytes) {
            return Ok(false);
        }
        // No frame within the limit begins so. It is a whole body, which the end of the stream explains.
        if matches!(self.frame[0], b'{' | b'<') {
            *bytes = &[];
            return Ok(false);
        }
        let [total, headers] = [0, 4].map(|at| number(&self.frame[at..at + 4]));
        verify(&self.frame[..PRELUDE_BYTES])?;
        if total > ReplyStream::MAX_EVENT_BYTES {
            return Err(Fault::Oversized);
        } else if total.saturating_sub(headers) < PRELUDE_BYTES + CHECKSUM_BYTES {
            return Err(Fault::Malformed("a frame is shorter than its headers".into()));
        } else if !self.fill_to(total, bytes) {
            return Ok(false);
        }
        let (headers, payload) = verify(&self.frame)?[PRELUDE_BYTES..].split_at(headers);
        let header =
            |name| text_header(headers, name).map(String::from_utf8_lossy).unwrap_or_default();
        let payload = String::from_utf8_lossy(payload);
        match &*header(b":message-type") {
            "exception" => return Err(exception(&header(b":exception-type"), &payload)),
            "error" => return Err(exception(&header(b":error-code"), &header(b":error-message"))),
            _ => handle(&header(b":event-type"), &payload)?,
        }
        self.frame.clear();
        Ok(true)
    }

    pub(super) fn has_partial_frame(&self) -> bool {
        !self.frame.is_empty()
    }

    /// Moves bytes into the frame until it has `length`, and returns whether it does.
    fn fill_to(&mut self, length: usize, bytes: &mut &[u8]) -> bool {
        let wanted = length.saturating_sub(self.frame.len()).min(bytes.len());
        self.frame.extend_from_slice(bytes.split_off(..wanted).unwrap_or_default());
        self.frame.len() >= length
    }
}

fn exception(kind: &str, message: &str) -> Fault {
    let status = match kind {
        "validationException" => 400,
        "throttlingException" => 429,
        _ => 500,
    };
    Fault::Reported(Failure::new(format!("{kind}: {message}")).with_status(status))
}

fn number(big_endian: &[u8]) -> usize {
    big_endian.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

/// Returns the bytes before the checksum that ends them, if they match it.
fn verify(bytes: &[u8]) -> Result<&[u8], Fault> {
    match bytes.split_last_chunk() {
        Some((content, sum)) if crc32fast::hash(content) == u32::from_be_bytes(*sum) => Ok(content),
        _ => Err(Fault::Reported(Failure::transport(
            "a frame of the stream does not match its checksum",
        ))),
    }
}

/// Returns the value of the header of this name, stepping over headers of the other nine types.
fn text_header<'a>(mut headers: &'a [u8], wanted: &[u8]) -> Option<&'a [u8]> {
    loop {
        let name_length = usize::from(*headers.split_off_first()?);
        let name = headers.split_off(..name_length)?;
        let value_length = match headers.split_off_first()? {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            6 | 7 => number(headers.split_off(..2)?),
            9 => 16,
            _ => return None,
        };
        let value = headers.split_off(..value_length)?;
        if name == wanted {
            return Some(value);
        }
    }
}
