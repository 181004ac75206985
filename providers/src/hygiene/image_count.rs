//! Limits the number of images in a request, and moves them out of text-only tool results.

use std::ops::Range;

use turnkeep_transcript::{Block, Message, Role};

use super::blocks::{is_blank, is_image};
use super::cleaned::{Line, RepairRun};
use super::repair::RepairKind;
use super::target::Family;
use crate::model::Api;

const TOO_MANY_NOTE: &str = "[image omitted: too many images in one request]";
const MOVED_NOTE: &str = "[image attached after the tool results]";
const MOVED_LEAD_IN: &str = "Images from the tool results above:";

const CONVERSE_MESSAGE_IMAGES: usize = 20;
/// Claude takes more images than this only if none has a side over `CLAUDE_CROWDED_SIDE`.
const CLAUDE_LARGE_IMAGES: usize = 20;
const CLAUDE_CROWDED_SIDE: usize = 2000;

pub(super) fn limit(pass: &mut RepairRun<'_>, lines: &mut [Line<'_>]) {
    if pass.target.api() == Api::BedrockConverse {
        limit_each_message(pass, lines);
    }
    let total: usize = lines.iter().map(|line| line.draft.image_count).sum();
    let allowed = allowed_images(pass, lines, total);
    // Losing the oldest moves the prefix, so they go in batches and it holds still in between.
    let batch = allowed.div_ceil(2).clamp(1, 10);
    let mut excess = total.saturating_sub(allowed).next_multiple_of(batch);
    for line in lines {
        let omitted = line.draft.image_count.min(excess);
        omit(pass, line, 0..omitted);
        excess -= omitted;
    }
}

/// Limits the images in each Converse message, which is everything between two replies.
fn limit_each_message(pass: &mut RepairRun<'_>, lines: &mut [Line<'_>]) {
    for message in lines.split_mut(|line| line.role() == Role::Assistant) {
        let mut room = CONVERSE_MESSAGE_IMAGES;
        for line in message {
            let count = line.draft.image_count;
            omit(pass, line, room..count);
            room = room.saturating_sub(count);
        }
    }
}

/// Returns how many of the newest images the provider takes together.
fn allowed_images(pass: &RepairRun<'_>, lines: &[Line<'_>], total: usize) -> usize {
    match (pass.target.api(), pass.target.family) {
        (Api::AnthropicMessages | Api::BedrockConverse, _) if total > CLAUDE_LARGE_IMAGES => {
            let newest_first = lines.iter().rev().map(|line| &line.draft);
            let small =
                newest_first.take_while(|draft| draft.longest_image_side() <= CLAUDE_CROWDED_SIDE);
            small.map(|draft| draft.image_count).sum::<usize>().clamp(CLAUDE_LARGE_IMAGES, 100)
        }
        (Api::OpenAiChat, Family::Mistral) => 8,
        _ => 500,
    }
}

/// Replaces some of a line's images, counted among its images, with a note.
fn omit(pass: &mut RepairRun<'_>, line: &mut Line<'_>, omitted: Range<usize>) {
    if omitted.is_empty() {
        return;
    }
    pass.report(RepairKind::ImageOmitted, line.entry_id);
    pass.revise(line, ("omit images", &omitted), |message| {
        let mut positions = 0..;
        message.with_blocks(message.blocks().iter().map(|block| {
            let goes = is_image(block) && positions.next().is_some_and(|at| omitted.contains(&at));
            if goes { Block::text(TOO_MANY_NOTE) } else { block.clone() }
        }))
    });
}

/// Moves the images of each run of tool results into a user message, where results hold only text.
pub(super) fn move_out_of_results<'a>(
    pass: &mut RepairRun<'_>,
    lines: Vec<Line<'a>>,
) -> Vec<Line<'a>> {
    let target = pass.target;
    let must_move = |line: &Line<'_>| {
        line.role() == Role::ToolResult
            && line.draft.image_count > 0
            && !target.result_holds_images(&line.draft.message)
    };
    if !lines.iter().any(must_move) {
        return lines;
    }
    let mut moved = Vec::with_capacity(lines.len() + 1);
    for run in lines.chunk_by(|left, right| left.role() == right.role()) {
        for mut line in run.iter().cloned() {
            if must_move(&line) {
                pass.report(RepairKind::ImageMoved, line.entry_id);
                pass.revise(&mut line, "move images", without_images);
            }
            moved.push(line);
        }
        let sources = || run.iter().filter(|line| must_move(line));
        let keys: Vec<_> = sources().map(|line| line.key).collect();
        if !keys.is_empty() {
            moved.push(pass.invent(("moved images", keys), || {
                let blocks = sources().flat_map(|line| line.draft.message.blocks());
                let images = blocks.filter(|block| is_image(block)).cloned();
                Message::user_blocks([Block::text(MOVED_LEAD_IN)].into_iter().chain(images))
            }));
        }
    }
    moved
}

fn without_images(result: &Message) -> Message {
    if is_blank(&result.text()) {
        return result.with_blocks([Block::text(MOVED_NOTE)]);
    }
    result.with_blocks(result.blocks().iter().filter(|block| !is_image(block)).cloned())
}
