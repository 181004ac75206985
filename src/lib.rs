//! Memory for agent runtimes and chat gateways.

mod config;

pub use config::{Config, ConfigError, LegacyKey};

#[cfg(test)]
#[path = "../tests/support/vectors.rs"]
mod vector_files;
