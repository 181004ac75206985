//! What a model sees and says.

mod compactor;
mod engine;
mod failure;
mod hygiene;
mod prompt;
mod recall;
mod recovery;
mod search;
mod silent;
#[cfg(test)]
#[path = "../../tests/support/vectors.rs"]
mod vector_files;
#[cfg(feature = "wire")]
mod wire;

pub use compactor::*;
pub use engine::*;
pub use failure::*;
pub use hygiene::*;
pub use prompt::*;
pub use recall::*;
pub use recovery::{Retries, StatedLimits};
pub use search::*;
pub use silent::*;
#[cfg(feature = "wire")]
pub use wire::*;
