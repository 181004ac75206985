//! Errors and warnings: one line each on standard error, with no password in it.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};

use crate::printable::printable;

pub(crate) type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

pub(crate) fn warn(warning: impl Display) {
    report(&format!("warning: {warning}"));
}

pub(crate) fn report(message: &str) {
    write_line(&without_secrets(message));
}

/// Prints a usage error on one line.
///
/// The parser's message has several paragraphs: the fault, tips, and then how to get help.
pub(crate) fn report_usage(error: &clap::Error) {
    let message = without_secrets(&error.to_string());
    let is_about_the_fault =
        |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
    let paragraphs = message.trim_start_matches("error: ").split("\n\n");
    let parts: Vec<_> = paragraphs
        .filter(is_about_the_fault)
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    write_line(&format!("{}; see --help", parts.join("; ")));
}

fn write_line(message: &str) {
    // With standard error gone, nobody is left to tell.
    let _ = writeln!(io::stderr(), "turnkeep: {}", printable(message));
}

/// Returns the message with the passwords from the command line redacted.
///
/// A database's URL that was given in the wrong place comes back in the complaint about it.
fn without_secrets(message: &str) -> String {
    let mut message = message.to_owned();
    for argument in env::args_os() {
        let argument = argument.to_string_lossy();
        let login = argument.split_once(":/").and_then(|(_, rest)| rest.rsplit_once('@'));
        if let Some((_, password)) = login.and_then(|(login, _)| login.split_once(':')) {
            message = message.replace(&format!(":{password}@"), ":***@");
        }
        if let Some(start) = argument.find("password=") {
            message = message.replace(&argument[start..], "password=***");
        }
    }
    message
}
