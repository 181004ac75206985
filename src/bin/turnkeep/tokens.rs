//! `turnkeep tokens`: estimates the tokens of a text.

use std::path::PathBuf;
use std::{fs, io};

use turnkeep::pruning::Estimator;

use crate::failure::Result;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A UTF-8 text [default: standard input]
    file: Option<PathBuf>,
    /// The tokenizer to estimate for [default: a cautious figure for any model]
    #[arg(long)]
    encoding: Option<Encoding>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Encoding {
    O200k,
    Cl100k,
}

pub(crate) fn run(Arguments { file, encoding }: Arguments, output: &mut Output) -> Result {
    let text = match file.filter(|file| file.as_os_str() != "-") {
        Some(file) => {
            fs::read_to_string(&file).map_err(|cause| format!("{}: {cause}", file.display()))
        }
        None => io::read_to_string(io::stdin()).map_err(|cause| format!("standard input: {cause}")),
    }?;
    let estimator = match encoding {
        Some(Encoding::O200k) => Estimator::o200k(),
        Some(Encoding::Cl100k) => Estimator::cl100k(),
        None => Estimator::default(),
    };
    output.line(estimator.text(text.trim_start_matches('\u{feff}')));
    Ok(())
}
