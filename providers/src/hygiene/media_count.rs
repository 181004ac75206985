//! Limits the number of media in a request, and moves them out of tool results that cannot hold them.

use std::ops::Range;

use turnkeep_transcript::{Block, MediaSource, Message, Part, Role};

use super::blocks::is_blank;
use super::cleaned::{Line, RepairRun};
use super::repair::RepairKind;
use super::target::Target;
use crate::media::MediaKind::{self, Document, Image};
use crate::model::Api;
use crate::quirks::Quirk;

const MOVED_NOTE: &str = "[attached after the tool results]";
const MOVED_LEAD_IN: &str = "Attachments from the tool results above:";

/// The most images and documents that one message on Converse takes.
const CONVERSE_MESSAGE_LIMITS: [(MediaKind, usize); 2] = [(Image, 20), (Document, 5)];
/// Claude takes more images than this only if none has a side over `CLAUDE_CROWDED_SIDE`.
const CLAUDE_LARGE_IMAGES: usize = 20;
const CLAUDE_CROWDED_SIDE: usize = 2000;

pub(super) fn limit(pass: &mut RepairRun<'_>, lines: &mut [Line<'_>]) {
    if pass.target.api() == Api::BedrockConverse {
        for (kind, most) in CONVERSE_MESSAGE_LIMITS {
            limit_each_message(pass, lines, kind, most);
        }
    }
    let total: usize = lines.iter().map(|line| line.draft.count(Image)).sum();
    let allowed = allowed_images(pass, lines, total);
    // Losing the oldest moves the prefix, so they go in batches and it holds still in between.
    let batch = allowed.div_ceil(2).clamp(1, 10);
    let mut excess = total.saturating_sub(allowed).next_multiple_of(batch);
    for line in lines {
        let omitted = line.draft.count(Image).min(excess);
        omit(pass, line, Image, 0..omitted);
        excess -= omitted;
    }
}

/// Limits the media of one kind in each Converse message, which is everything between two replies.
fn limit_each_message(
    pass: &mut RepairRun<'_>,
    lines: &mut [Line<'_>],
    kind: MediaKind,
    most: usize,
) {
    for message in lines.split_mut(|line| line.role() == Role::Assistant) {
        let mut room = most;
        for line in message {
            let count = line.draft.count(kind);
            omit(pass, line, kind, room..count);
            room = room.saturating_sub(count);
        }
    }
}

/// Returns how many of the newest images the provider takes together.
fn allowed_images(pass: &RepairRun<'_>, lines: &[Line<'_>], total: usize) -> usize {
    let target = pass.target;
    match target.api() {
        Api::AnthropicMessages | Api::BedrockConverse if total > CLAUDE_LARGE_IMAGES => {
            let most = if target.model.window() > 200_000 { 600 } else { 100 };
            let newest_first = lines.iter().rev().map(|line| &line.draft);
            let small =
                newest_first.take_while(|draft| draft.longest_image_side() <= CLAUDE_CROWDED_SIDE);
            small.map(|draft| draft.count(Image)).sum::<usize>().clamp(CLAUDE_LARGE_IMAGES, most)
        }
        _ if target.has(Quirk::MistralServer) => 8,
        _ if target.has(Quirk::OpenAiServer) => 1500,
        _ => 500,
    }
}

/// Replaces some of a line's media, counted among those of one kind, with a note.
fn omit(pass: &mut RepairRun<'_>, line: &mut Line<'_>, kind: MediaKind, omitted: Range<usize>) {
    if omitted.is_empty() {
        return;
    }
    let (name, repair) = (
        kind.name(),
        if kind == Image { RepairKind::ImageOmitted } else { RepairKind::MediaOmitted },
    );
    pass.report(repair, line.entry_id);
    pass.revise(line, ("omit", name, &omitted), |message| {
        let (note, mut positions) =
            (format!("[{name} omitted: too many {name}s in one request]"), 0..);
        message.with_blocks(message.blocks().iter().map(|block| {
            let goes = MediaKind::of(block.part()) == Some(kind)
                && positions.next().is_some_and(|at| omitted.contains(&at));
            if goes { Block::text(&note) } else { block.clone() }
        }))
    });
}

/// Returns whether the block is a medium that this result cannot hold.
fn is_misplaced(block: &Block, result: &Message, target: &Target) -> bool {
    let (api, part) = (target.api(), block.part());
    let is_held = match MediaKind::of(part) {
        None => return false,
        Some(Image) => true,
        Some(Document) => target.has(Quirk::DocumentsInResults),
        Some(_) => api == Api::OpenAiResponses,
    };
    let is_linked =
        matches!(part, Part::Media { source, .. } if !matches!(source, MediaSource::Base64(_)));
    !is_held
        || target.has(Quirk::TextOnlyResults)
        || match api {
            Api::AnthropicMessages | Api::BedrockConverse => result.is_error(),
            Api::Gemini => is_linked,
            _ => api == Api::OpenAiChat,
        }
}

/// Moves the media that a run of tool results cannot hold into a user message after it.
pub(super) fn move_out_of_results<'a>(
    pass: &mut RepairRun<'_>,
    lines: Vec<Line<'a>>,
) -> Vec<Line<'a>> {
    let target = pass.target;
    let misplaced = |result: &Message| -> Vec<Block> {
        result
            .blocks()
            .iter()
            .filter(|block| is_misplaced(block, result, target))
            .cloned()
            .collect()
    };
    let must_move = |line: &Line<'_>| {
        line.role() == Role::ToolResult
            && !line.draft.media.is_empty()
            && !misplaced(&line.draft.message).is_empty()
    };
    if !lines.iter().any(must_move) {
        return lines;
    }
    let mut moved = Vec::with_capacity(lines.len() + 1);
    for run in lines.chunk_by(|left, right| left.role() == right.role()) {
        for mut line in run.iter().cloned() {
            if must_move(&line) {
                pass.report(RepairKind::ImageMoved, line.entry_id);
                pass.revise(&mut line, "move media", |result| without_misplaced(result, target));
            }
            moved.push(line);
        }
        let sources = || run.iter().filter(|line| must_move(line));
        let keys: Vec<_> = sources().map(|line| line.key).collect();
        if !keys.is_empty() {
            moved.push(pass.invent(("moved media", keys), || {
                let media = sources().flat_map(|line| misplaced(&line.draft.message));
                Message::user_blocks([Block::text(MOVED_LEAD_IN)].into_iter().chain(media))
            }));
        }
    }
    moved
}

fn without_misplaced(result: &Message, target: &Target) -> Message {
    let kept = result.blocks().iter().filter(|block| !is_misplaced(block, result, target)).cloned();
    result.with_blocks(
        is_blank(&result.text()).then(|| Block::text(MOVED_NOTE)).into_iter().chain(kept),
    )
}
