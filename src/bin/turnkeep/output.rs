//! The writer of all standard output, which escapes the control characters in stored text.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use crate::failure::Result;
use crate::printable::{is_obeyed, printable};

/// Buffered standard output that remembers its first write error.
///
/// A failed write does not stop the command: a repair goes on when its reader has gone.
pub(crate) struct Output {
    stdout: BufWriter<Stdout>,
    failure: Option<io::Error>,
}

impl Output {
    pub(crate) fn new() -> Self {
        Self { stdout: BufWriter::new(io::stdout()), failure: None }
    }

    pub(crate) fn line(&mut self, text: impl Display) {
        self.write(|stdout| writeln!(stdout, "{}", printable(&text.to_string()).trim_end()));
    }

    pub(crate) fn blank_line(&mut self) {
        self.line("");
    }

    /// Writes a value as one line of JSON.
    pub(crate) fn json(&mut self, value: &impl Serialize) {
        self.write(|stdout| {
            value
                .serialize(&mut serde_json::Serializer::with_formatter(&mut *stdout, InertJson))?;
            writeln!(stdout)
        });
    }

    /// Writes JSON text: unchanged to a file or a pipe, and with its control characters escaped to a
    /// terminal.
    pub(crate) fn json_text(&mut self, json: &[u8]) {
        self.write(|stdout| match stdout.get_ref().is_terminal() {
            true => String::from_utf8_lossy(json).split_inclusive('\n').try_for_each(|line| {
                InertJson.write_raw_fragment(stdout, line)?;
                if line.ends_with('\n') { writeln!(stdout) } else { Ok(()) }
            }),
            false => stdout.write_all(json),
        });
    }

    pub(crate) fn flush(&mut self) {
        self.write(Write::flush);
    }

    /// Flushes the output, and returns the first write error. A broken pipe is not an error,
    /// since a reader such as `head` may have seen enough.
    pub(crate) fn finish(mut self) -> Result {
        self.flush();
        match self.failure.filter(|failure| failure.kind() != io::ErrorKind::BrokenPipe) {
            Some(failure) => Err(format!("cannot write the output: {failure}").into()),
            None => Ok(()),
        }
    }

    fn write(&mut self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) {
        if self.failure.is_none() {
            self.failure = write(&mut self.stdout).err();
        }
    }
}

/// A JSON formatter that escapes all control characters, not only those that JSON requires.
struct InertJson;

impl Formatter for InertJson {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        to: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (offset, character) in text.char_indices().filter(|(_, found)| is_obeyed(*found)) {
            to.write_all(&text.as_bytes()[written..offset])?;
            write!(to, "\\u{:04x}", u32::from(character))?;
            written = offset + character.len_utf8();
        }
        to.write_all(&text.as_bytes()[written..])
    }

    /// Writes stored JSON without bare tabs and line breaks, which can only stand between tokens.
    fn write_raw_fragment<W: ?Sized + Write>(&mut self, to: &mut W, json: &str) -> io::Result<()> {
        json.split(['\t', '\n', '\r']).try_for_each(|part| self.write_string_fragment(to, part))
    }
}
