//! Drops reasoning that is bound to a prefix which has changed since it was written.
//!
//! A reply is stamped with a digest of the request that it answered. A later request holds the same
//! prefix if the digest of all that precedes the reply is still that one. Reasoning is no part of a
//! digest, since the provider allows it to be removed from the start of a history.

use turnkeep_transcript::{Message, Role};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::blocks::is_reasoning;
use super::cleaned::{Line, RepairRun};
use super::reasoning;
use crate::quirks::Quirk;

const STAMP_FIELD: &str = "turnkeepPrefix";

/// What hygiene cannot see of a request, and yet needs in order to judge bound reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preamble {
    /// A hash of the system prompt and the tools, the same in every process.
    pub hash: u64,
    /// Whether any message was cut. Reasoning without a stamp is trusted only if none was.
    pub has_cuts: bool,
}

/// The digest of a request to a model whose reasoning is bound to its prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PrefixDigest(u64);

impl PrefixDigest {
    /// Returns the reply to the request with the digest in it, as it is to be stored.
    pub fn stamp(self, reply: &Message) -> Message {
        reply.with_field(STAMP_FIELD, format!("{:016x}", self.0))
    }

    fn extended(self, hash: u64) -> Self {
        Self(xxh3_64_with_seed(&hash.to_le_bytes(), self.0))
    }
}

/// Drops the reasoning of the newest reply whose prefix has changed, and of all before it, since the
/// provider refuses a gap. Returns the digest of the request so far, which goes on from `earlier`, and
/// whether there was such a reply.
pub(super) fn drop_void_reasoning(
    pass: &mut RepairRun<'_>,
    lines: &mut [Line<'_>],
    preamble: Preamble,
    earlier: Option<PrefixDigest>,
) -> (Option<PrefixDigest>, bool) {
    if !pass.target.has(Quirk::PrefixBoundReasoning) {
        return (None, false);
    }
    let (mut digest, mut void_count) = (earlier.unwrap_or(PrefixDigest(preamble.hash)), 0);
    for (position, draft) in lines.iter().map(|line| &line.draft).enumerate() {
        let is_void = match draft.message.str_field(STAMP_FIELD) {
            Some(stamp) => u64::from_str_radix(stamp, 16) != Ok(digest.0),
            None => preamble.has_cuts && draft.has_reasoning,
        };
        if is_void && draft.is_own_reply {
            void_count = position + 1;
        }
        digest = digest.extended(*draft.content_hash.get_or_init(|| content_hash(&draft.message)));
    }
    reasoning::drop_all(pass, &mut lines[..void_count]);
    (Some(digest), void_count > 0)
}

/// Hashes what the provider is sent of a message, but for its reasoning.
fn content_hash(message: &Message) -> u64 {
    let blocks: Vec<_> = message.blocks().iter().filter(|block| !is_reasoning(block)).collect();
    let is_reply = message.role() == Role::Assistant;
    let content = (is_reply, message.tool_call_id(), message.is_error(), blocks);
    xxh3_64(&serde_json::to_vec(&content).unwrap_or_default())
}
