//! The stack of summaries that replaces a conversation's past.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::json;
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{EntryId, Item};

/// The fewest tokens worth splitting into layers. Below this, headings cost more than layers save.
const LEAST_ROOM_FOR_LAYERS: u64 = 320;
/// A summary shorter than this says too little to keep apart.
const LEAST_LAYER_TOKENS: u64 = 160;
/// The most layers kept, however short a summariser makes them.
const MAX_LAYERS: usize = 12;

/// The summary of one unbroken range of entries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Layer {
    /// `None` is the start of the conversation.
    pub(super) first: Option<EntryId>,
    pub(super) last: EntryId,
    /// How many compactions' summaries went into it.
    pub(super) spans: u64,
    pub(super) text: String,
}

impl Layer {
    /// Creates a layer, as yet without text, for messages that are leaving the context.
    pub(super) fn covering(items: &[Item]) -> Option<Self> {
        let mut ids = items.iter().filter_map(Item::entry_id);
        let first = ids.next()?;
        let last = ids.next_back().unwrap_or(first).clone();
        Some(Self { first: Some(first.clone()), last, spans: 1, text: String::new() })
    }

    /// Creates a layer, as yet without text, to replace neighbouring ones.
    pub(super) fn joining(layers: &[Self]) -> Option<Self> {
        Some(Self {
            first: layers.first()?.first.clone(),
            last: layers.last()?.last.clone(),
            spans: spans(layers),
            text: String::new(),
        })
    }

    /// Returns the heading, which holds the `recall_expand` arguments that expand the layer.
    pub(super) fn heading(&self) -> String {
        let first = self.first.as_ref().map(|id| format!(" id={}", json!(id))).unwrap_or_default();
        format!("# Summary of entries{first} through={}", json!(self.last))
    }

    fn render(&self) -> String {
        format!("{}\n{}", self.heading(), self.text)
    }

    /// Returns how many of `tokens` remain for the text, beside the heading and the trailing gap.
    pub(super) fn room_for_text(&self, tokens: u64, estimator: &Estimator) -> u64 {
        tokens.saturating_sub(estimator.text(&self.render()) + 2)
    }
}

fn spans(layers: &[Layer]) -> u64 {
    layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.spans))
}

pub(super) fn render(layers: &[Layer]) -> String {
    layers.iter().map(Layer::render).collect::<Vec<_>>().join("\n\n")
}

/// Returns the tokens for the newest layer: a third of the room, and more where room is short.
pub(super) fn newest_share(room: u64) -> u64 {
    if room < LEAST_ROOM_FOR_LAYERS { room } else { (room / 3).max(LEAST_LAYER_TOKENS) }
}

/// A planned merge of neighbouring layers into one of at most `tokens`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Merge {
    pub(super) layers: Range<usize>,
    pub(super) tokens: u64,
}

/// Returns the next step towards fitting `room`, if one is needed.
///
/// It joins the two older neighbours that cover least, as Huffman coding does, so the oldest layers
/// are rewritten ever more rarely. The newest is touched only when nothing else is left.
pub(super) fn next_merge(layers: &[Layer], room: u64, estimator: &Estimator) -> Option<Merge> {
    if layers.len() <= MAX_LAYERS && estimator.text(&render(layers)) <= room {
        return None;
    }
    let (newest, older) = layers.split_last()?;
    let room_for_older = room.saturating_sub(estimator.text(&newest.render()) + 2);
    if older.is_empty() || room_for_older < LEAST_LAYER_TOKENS / 2 {
        return Some(Merge { layers: 0..layers.len(), tokens: room });
    }
    let lightest_pair = older.windows(2).enumerate().min_by_key(|(_, pair)| spans(pair));
    Some(match lightest_pair {
        Some((start, _)) => Merge {
            layers: start..start + 2,
            tokens: (room / 6).max(LEAST_LAYER_TOKENS).min(room_for_older),
        },
        None => Merge { layers: 0..1, tokens: room_for_older },
    })
}
