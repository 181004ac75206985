//! Size limits on tool results, and the truncation plans that enforce them.

use turnkeep_transcript::{MessageView, Role};

use crate::measure::{CHARS_PER_TOKEN, text_length};
use crate::truncation::SHORTEST_NOTE;
use crate::{Change, Edit, PruningSettings};

/// The text of each part that a first cut tries to keep.
const FIRST_CUT_KEEP: u64 = 2000;
/// However badly a prompt overflows, a result keeps this much, so that the model can tell what it was.
const OVERFLOW_FLOOR: u64 = 256;

/// The limits on the text of tool results, each and in total, for a given context window.
///
/// A character here is a UTF-16 unit. A cut ends in a note of how much is missing, and keeps the
/// end of the text too where that looks like an error, a summary or JSON.
///
/// | Limit | Characters |
/// | --- | --- |
/// | One result | `toolResultMaxChars`: 16,000, or 32,000 from a window of 100,000, or 64,000 from 200,000. Never over 1.2 times the window |
/// | One result, in the tool loop that it arrives in and from then on | Half the window |
/// | All results | Four times the limit for one. With pruning off, only for a prompt that has reached the compaction threshold |
///
/// ```
/// use turnkeep_pruning::{PruningSettings, ResultLimits};
/// use turnkeep_transcript::Message;
///
/// let limits = ResultLimits::new(32_000, &PruningSettings::default());
/// let result = Message::tool_result("c1", "read", "line\n".repeat(100_000));
/// let shown = limits.cap_edits().iter().fold(result, |result, edit| edit.apply(&result));
///
/// assert!(shown.text().len() as u64 <= limits.cap());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResultLimits {
    pub(crate) cap: u64,
    pub(crate) total: u64,
    /// How far under the total a batch of cuts goes, so that the next results find room.
    pub(crate) headroom: u64,
    tool_loop_cap: u64,
}

impl ResultLimits {
    /// Creates the limits for a context window of `window` tokens.
    pub fn new(window: u64, settings: &PruningSettings) -> Self {
        let longest = settings.tool_result_max_chars().unwrap_or(match window {
            200_000.. => 64_000,
            100_000.. => 32_000,
            _ => 16_000,
        });
        let cap = ((window as f64 * 0.3) as u64).saturating_mul(CHARS_PER_TOKEN).min(longest);
        let tool_loop_cap = window.max(1024) / 2;
        Self { cap, total: cap.saturating_mul(4), headroom: cap, tool_loop_cap }
    }

    /// Returns the most characters that one result may show.
    pub fn cap(self) -> u64 {
        self.cap
    }

    /// Returns the most characters that all results may show together.
    pub fn total(self) -> u64 {
        self.total
    }

    /// Returns the edits, in order, that truncate a result to the cap. The first spares short
    /// parts.
    pub fn cap_edits(self) -> [Edit; 2] {
        [
            Edit::Truncate { max_chars: self.cap, keep_chars: FIRST_CUT_KEEP },
            Edit::truncate(self.cap),
        ]
    }

    /// Plans truncating this turn's results while the model waits on them. The limit in characters
    /// is half the window in tokens, which fits even text that takes a token for each character.
    pub fn plan_tool_loop(self, messages: &[impl MessageView]) -> Vec<Change> {
        let last = |role| messages.iter().rposition(|message| message.role() == role);
        if last(Role::ToolResult) <= last(Role::Assistant) {
            return Vec::new();
        }
        let turn_start = last(Role::User).min(last(Role::Assistant)).unwrap_or(0);
        let results = result_lengths(&messages[turn_start..])
            .map(|(index, length)| (turn_start + index, length));
        cuts_to(self.tool_loop_cap, results)
    }

    /// Plans truncating results, oldest first, until together they are within the total.
    ///
    /// Those that the model has already answered are cut by a quarter of the total more. So cuts
    /// come in batches, and the requests between two batches extend each other.
    pub fn plan_total(self, messages: &[impl MessageView]) -> Vec<Change> {
        let (count, mut shown) = result_lengths(messages)
            .fold((0, 0_u64), |(count, sum), (_, length)| (count + 1, sum.saturating_add(length)));
        if count < 2 || shown <= self.total {
            return Vec::new();
        }
        let last_reply = messages.iter().rposition(|message| message.role() == Role::Assistant);
        let mut changes = Vec::new();
        for (index, length) in result_lengths(messages) {
            let headroom = if Some(index) < last_reply { self.headroom } else { 0 };
            let excess = shown.saturating_sub(self.total - headroom);
            let edit = Edit::truncate(length.saturating_sub(excess).max(SHORTEST_NOTE as u64));
            let saved = length.saturating_sub(edit.text_length_after(&messages[index]));
            if saved > 0 {
                shown -= saved;
                changes.push(Change { index, edit });
            }
        }
        changes
    }

    /// Returns the minimum characters that [`plan_overflow`](Self::plan_overflow) frees. That is
    /// whatever each result shows beyond half of its limit.
    pub fn freeable_chars(self, messages: &[impl MessageView]) -> u64 {
        let level = self.oversized_from();
        result_lengths(messages).map(|(_, length)| length.saturating_sub(level)).sum()
    }

    /// Plans truncating the longest results to one length, the greatest that frees `excess`.
    /// `size` returns each result's size in the unit of `excess`, such as tokens.
    pub fn plan_overflow<View: MessageView>(
        self,
        messages: &[View],
        excess: u64,
        size: impl Fn(&View) -> u64,
    ) -> Vec<Change> {
        let results: Vec<(u64, f64)> = result_lengths(messages)
            .map(|(index, length)| (length, size(&messages[index]) as f64 / length as f64))
            .collect();
        let freed_at = |level: u64| -> f64 {
            let freed = |&(length, rate): &(u64, f64)| length.saturating_sub(level) as f64 * rate;
            results.iter().map(freed).sum()
        };
        let mut level = self.oversized_from();
        while level > OVERFLOW_FLOOR && freed_at(level) < excess.max(1) as f64 {
            level = (level - level / 8).max(OVERFLOW_FLOOR);
        }
        cuts_to(level, result_lengths(messages))
    }

    fn oversized_from(self) -> u64 {
        (self.cap.min(self.tool_loop_cap) / 2).max(OVERFLOW_FLOOR)
    }
}

/// Returns the index and text length of each tool result that has text.
fn result_lengths(messages: &[impl MessageView]) -> impl Iterator<Item = (usize, u64)> {
    (messages.iter().enumerate())
        .filter(|(_, message)| message.role() == Role::ToolResult)
        .map(|(index, result)| (index, text_length(result)))
        .filter(|&(_, length)| length > 0)
}

fn cuts_to(max_chars: u64, results: impl Iterator<Item = (usize, u64)>) -> Vec<Change> {
    results
        .filter(|&(_, length)| length > max_chars)
        .map(|(index, _)| Change { index, edit: Edit::truncate(max_chars) })
        .collect()
}
