//! Repairs a history in segments, so that a request costs what is new in it and not its length.
//!
//! The passes mostly decide from what precedes a message, and [`Carry`] holds that between two
//! segments. Where a later message may change how an earlier one is sent, as a late result does, the
//! segment is refused, and the history is repaired in one piece.

use rustc_hash::FxHashSet;
use turnkeep_transcript::{Item, Role};

use super::binding::{self, Preamble, PrefixDigest};
use super::cleaned::{Line, RepairRun};
use super::image::ImageResizer;
use super::pairing::{self, TakenIds};
use super::turns::{self, Order};
use super::{content, media_count, reasoning};
use crate::quirks::Quirk;

/// No API limits a request to fewer media than this.
const MEDIA_UNDER_EVERY_LIMIT: usize = 5;

/// All that the segments depend on, besides the model and their messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Conditions {
    pub(super) allows_calls: bool,
    pub(super) preamble: Preamble,
}

/// What one or more segments tell those after them.
#[derive(Default)]
pub(super) struct Carry {
    taken: TakenIds,
    /// The stored ids of the results that came with no call before them.
    strays: FxHashSet<u64>,
    order: Order,
    pub(super) digest: Option<PrefixDigest>,
    media: usize,
    has_reasoning: bool,
    /// Some message cites another or runs a server's tool, or media may be over a limit. Any later
    /// message may then change any earlier one.
    pub(super) is_entangled: bool,
}

impl Carry {
    /// Adds the carry of the next segment.
    pub(super) fn extend(&mut self, next: Self) {
        self.taken.extend(next.taken);
        self.strays.extend(next.strays);
        *self = Self {
            taken: std::mem::take(&mut self.taken),
            strays: std::mem::take(&mut self.strays),
            ..next
        };
    }
}

/// A run of messages, with its place in the history.
pub(super) struct Segment<'a> {
    pub(super) items: &'a [Item],
    /// `None` for the first.
    pub(super) after: Option<&'a Carry>,
    pub(super) is_last: bool,
}

impl Segment<'_> {
    /// Returns the messages to send, or `None` if they would change those of an earlier segment.
    pub(super) fn repair(
        self,
        pass: &mut RepairRun<'_>,
        Conditions { allows_calls, preamble }: Conditions,
        resizer: Option<&dyn ImageResizer>,
    ) -> Option<(Vec<Item>, Carry)> {
        let none = Carry::default();
        let (earlier, mut carry) = (self.after.unwrap_or(&none), Carry::default());
        let lines =
            Vec::from_iter(self.items.iter().map(|item| content::clean(pass, item, resizer)));
        carry.media =
            earlier.media + lines.iter().map(|line| line.draft.media.len()).sum::<usize>();
        carry.is_entangled = earlier.is_entangled
            || carry.media > MEDIA_UNDER_EVERY_LIMIT
            || lines.iter().any(|line| line.draft.references.reach_other_messages());
        let mut links = lines.iter().flat_map(|line| &line.draft.links);
        let mut reaches_back = links.any(|link| earlier.strays.contains(&link.stored_id_hash));

        let ids = (&earlier.taken, &mut carry.taken);
        let mut lines =
            pairing::pair(pass, self.items, lines, allows_calls, ids, &mut carry.strays);
        if !allows_calls {
            pairing::rewrite_as_text(pass, &mut lines);
        }
        media_count::limit(pass, &mut lines);
        let lines = media_count::move_out_of_results(pass, lines);
        carry.order = earlier.order;
        let mut lines = turns::add_fillers(pass, lines, &mut carry.order, self.is_last);
        reaches_back |=
            lines.first().is_some_and(|first| earlier.order.previous == Some(first.role()));

        let has_void;
        (carry.digest, has_void) =
            binding::drop_void_reasoning(pass, &mut lines, preamble, earlier.digest);
        let mut lines = turns::merge(pass, lines);
        reasoning::drop_from_closed_turns(pass, &mut lines);
        let closes_turn = pass.target.has(Quirk::ReasoningOnlyInOpenTurn)
            && lines.iter().any(|line| line.role() == Role::User);
        reaches_back |= earlier.has_reasoning && (has_void || closes_turn);
        carry.has_reasoning =
            earlier.has_reasoning || lines.iter().any(|line| line.draft.has_reasoning);

        let stands_alone = !reaches_back && !carry.is_entangled && carry.strays.is_empty();
        (self.after.is_none() || stands_alone)
            .then(|| (lines.iter().map(Line::to_item).collect(), carry))
    }
}
