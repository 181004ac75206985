//! Has the tests compile the snippets of the README and the manual.

#[doc = include_str!("../README.md")]
struct Readme;

#[doc = include_str!("../docs/compaction.md")]
struct Compaction;

#[doc = include_str!("../docs/configuration.md")]
struct Configuration;

#[doc = include_str!("../docs/embedding.md")]
struct Embedding;

#[doc = include_str!("../docs/openclaw.md")]
struct OpenClaw;

#[cfg(all(feature = "conformance", feature = "postgres"))]
#[doc = include_str!("../docs/postgres.md")]
struct Postgres;

#[cfg(feature = "wire")]
#[doc = include_str!("../docs/providers.md")]
struct Providers;

#[doc = include_str!("../docs/pruning.md")]
struct Pruning;
