//! The manual, one module a page. Start with [`first_agent`].
//!
//! The other guides are [`gateway`], [`local_models`], [`storage`], [`erasure`], [`cost`],
//! [`policies`] and [`openclaw`]. The rest is reference, beginning with the [`glossary`].

/// Makes a module of a page. Its snippets are compiled when the features that they need are on.
///
/// A page defines its links at its end, as paths that work on a forge. `links.md` defines the same
/// labels as paths in this crate, and the first definition of a label wins.
macro_rules! page {
    ($name:ident, $file:literal $(, $feature:literal)*) => {
        #[cfg(any(not(doctest), all($(feature = $feature),*)))]
        #[doc = include_str!("guide/links.md")]
        #[doc = include_str!($file)]
        pub mod $name {}
    };
}

#[cfg(all(doctest, feature = "wire", feature = "sqlite"))]
#[doc = include_str!("../README.md")]
struct Readme;

page!(first_agent, "../docs/first-agent.md", "wire", "sqlite");
page!(gateway, "../docs/gateway.md");
page!(local_models, "../docs/local-models.md");
page!(storage, "../docs/storage.md", "postgres", "sqlite", "conformance");
page!(erasure, "../docs/erasure.md");
page!(cost, "../docs/cost.md");
page!(policies, "../docs/policies.md");
page!(openclaw, "../docs/openclaw.md");
page!(glossary, "../docs/glossary.md");
page!(configuration, "../docs/configuration.md");
page!(sessions, "../docs/sessions.md");
page!(compaction, "../docs/compaction.md");
page!(providers, "../docs/providers.md", "wire");
page!(engines, "../docs/engines.md");
page!(postgres, "../docs/postgres.md", "postgres");
page!(transcripts, "../docs/transcripts.md");
page!(command, "../docs/command.md");
page!(troubleshooting, "../docs/troubleshooting.md");
page!(promises, "../docs/promises.md");
page!(performance, "../docs/performance.md");
page!(architecture, "../docs/architecture.md");
page!(testing, "../docs/testing.md");
page!(changelog, "../CHANGELOG.md");
