//! The manual, one module a page. Start with [`embedding`].
//!
//! These pages are in the repository's `docs/` folder, and the tests compile their snippets. A
//! link from one page to another names a file there, so use this list to move between them.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[doc = include_str!("../docs/embedding.md")]
pub mod embedding {}

#[doc = include_str!("../docs/sessions.md")]
pub mod sessions {}

#[doc = include_str!("../docs/transcripts.md")]
pub mod transcripts {}

#[cfg(feature = "wire")]
#[doc = include_str!("../docs/providers.md")]
pub mod providers {}

#[doc = include_str!("../docs/pruning.md")]
pub mod pruning {}

#[doc = include_str!("../docs/compaction.md")]
pub mod compaction {}

#[doc = include_str!("../docs/engines.md")]
pub mod engines {}

#[doc = include_str!("../docs/configuration.md")]
pub mod configuration {}

#[doc = include_str!("../docs/storage.md")]
pub mod storage {}

#[cfg(all(feature = "conformance", feature = "postgres"))]
#[doc = include_str!("../docs/postgres.md")]
pub mod postgres {}

#[doc = include_str!("../docs/openclaw.md")]
pub mod openclaw {}

#[doc = include_str!("../docs/command.md")]
pub mod command {}

#[doc = include_str!("../docs/troubleshooting.md")]
pub mod troubleshooting {}

#[doc = include_str!("../docs/promises.md")]
pub mod promises {}

#[doc = include_str!("../docs/architecture.md")]
pub mod architecture {}
