//! Recorded exchanges with hosted models, read and written again through the public API.
//!
//! `cargo test --test exchanges -- --show-output` prints each figure, and the exceptions by cause.
//!
//! Two bodies are compared by every string, but for roles, cache marks, media types and the ids of
//! plain items.
//!
//! | Check | Holds for | The rest |
//! | --- | --- | --- |
//! | A reply or stream with status 200 is read, whole and split at random places | 2,678 replies | Three streams carry an error, and give a `Failure`. |
//! | Our follow-up carries all that the accepted one took from the reply | 615 of 619 | Two have text that the client made up, one has grounding metadata that it rebuilt, and one has a server tool's call among system messages. |
//! | A request that is read and written again keeps its history | 2,726 of 2,760 | Ten have media that we hold the model not to take, eight add tools in a system message, eight reuse a call's id, three have Converse documents by reference, two answer a call that stayed with the provider, and three are single cases. |

mod content;
mod follow_ups;
mod reading;
mod recordings;
mod requests;
