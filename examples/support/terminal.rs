//! What the examples share as commands: arguments, errors, and text that is safe to print.

use std::error::Error;
use std::fmt::Display;
use std::io;
use std::process::ExitCode;
use std::str::FromStr;

use lexopt::ValueExt;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Reports a failure on one line. A reader that has seen enough, such as `head`, is not one.
pub(crate) fn exit_code(program: &str, outcome: Result<()>) -> ExitCode {
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            eprintln!("{program}: {}", one_line(error));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// The value that follows `flag`.
pub(crate) fn value_of<T: FromStr<Err: Display>>(
    flag: &str,
    parser: &mut lexopt::Parser,
) -> Result<T> {
    let text = parser.value()?.string()?;
    Ok(text.parse().map_err(|error| format!("{flag} {text}: {error}"))?)
}

/// Drops the control characters with which a model or a file could command the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && !"\n\t".contains(character), "")
}

pub(crate) fn one_line(text: impl Display) -> String {
    printable(&text.to_string()).replace('\n', " ")
}
