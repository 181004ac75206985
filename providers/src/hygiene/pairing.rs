//! Pairs every tool call with a unique id and exactly one result, directly after it.

use rustc_hash::{FxHashMap, FxHashSet};
use turnkeep_transcript::{Block, Item, Message, Part, Role};

use super::assistant::{self, Verdicts};
use super::call_id::{self, join_call_id, split_call_id};
use super::cleaned::{Label, Line, RepairRun, hash_id, key_of};
use super::provider_content;
use super::repair::RepairKind;
use super::target::Target;
use crate::model::Api;

const MISSING_RESULT: &str = "[no result was recorded for this call; it may or may not have run]";
const MISSING_RESPONSES_RESULT: &str = "aborted";

/// Puts `lines`, which are `items` cleaned, in paired order, and drops those that are left out.
///
/// It avoids the ids that `earlier` has, adds its own to `taken`, and notes in `early` the stored ids of the
/// results that precede their calls or have none.
pub(super) fn pair<'a>(
    pass: &mut RepairRun<'_>,
    items: &'a [Item],
    lines: Vec<Line<'a>>,
    allows_calls: bool,
    (earlier, taken): (&TakenIds, &mut TakenIds),
    early: &mut FxHashSet<u64>,
) -> Vec<Line<'a>> {
    let mut on_provider_content = provider_content::judge(&lines, pass.target, allows_calls);
    let Matches { answers, strays } = match_results(&lines, early);
    let mut unclaimed = answers.as_slice();
    taken.call_ids.reserve(answers.len());
    let mut paired = Vec::with_capacity(lines.len());
    for (position, (item, line)) in items.iter().zip(&lines).enumerate() {
        match line.role() {
            Role::Assistant => {
                let own = unclaimed.split_off(..line.draft.links.len()).unwrap_or_default();
                let is_kept =
                    |call: usize| own[call].is_some() || !line.draft.links[call].needs_answer;
                let verdicts = Verdicts {
                    omitted_calls: (0..own.len()).filter(|call| !is_kept(*call)).collect(),
                    repeats_items: !line
                        .draft
                        .item_ids
                        .iter()
                        .all(|id| !earlier.item_ids.contains(id) && taken.item_ids.insert(*id)),
                    ..on_provider_content.remove(&position).unwrap_or_default()
                };
                let Some(reply) = settle(pass, item, line, &verdicts, earlier, taken) else {
                    continue;
                };
                paired.push(reply.clone());
                let answers = (0..own.len()).filter(|call| is_kept(*call)).map(|call| own[call]);
                let mut expected = position + 1;
                for (label, answer) in reply.draft.labels.iter().zip(answers) {
                    let Some(answer) = answer else {
                        pass.report(RepairKind::ResultAdded, reply.entry_id);
                        paired.push(missing_result(pass, label));
                        continue;
                    };
                    if answer != expected {
                        pass.report(RepairKind::ResultMoved, lines[answer].entry_id);
                    }
                    expected += 1;
                    paired.push(labelled(pass, lines[answer].clone(), label));
                }
            }
            Role::ToolResult => {}
            role => {
                pass.report_findings(line);
                paired.extend((role == Role::User).then(|| line.clone()));
            }
        }
    }
    for stray in strays {
        pass.report(RepairKind::ResultOmitted, lines[stray].entry_id);
    }
    paired
}

/// The positions in the history of each call's result, and of the results that match no call.
struct Matches {
    /// For each call, in order, its result.
    answers: Vec<Option<usize>>,
    strays: Vec<usize>,
}

/// The calls that were stored with one id, which providers reuse and sometimes leave empty.
#[derive(Default)]
struct CallsWithId {
    count: usize,
    /// The next to be answered: the first unanswered one of the newest message.
    waiting: Option<usize>,
}

fn match_results(lines: &[Line<'_>], early: &mut FxHashSet<u64>) -> Matches {
    let mut by_id = FxHashMap::<u64, CallsWithId>::default();
    by_id.reserve(lines.len() / 2);
    // For each call: its label, and the next unanswered call with the same id.
    let mut calls: Vec<(&Label, Option<usize>)> = Vec::new();
    let mut matches = Matches { answers: Vec::new(), strays: Vec::new() };
    for (position, line) in lines.iter().enumerate() {
        if line.role() == Role::Assistant {
            let first = calls.len();
            calls.extend(line.draft.labels.iter().map(|label| (label, None)));
            matches.answers.resize(calls.len(), None);
            for (call, link) in (first..calls.len()).zip(&line.draft.links).rev() {
                let calls_with_id = by_id.entry(link.stored_id_hash).or_default();
                calls_with_id.count += 1;
                calls[call].1 = calls_with_id.waiting.replace(call);
            }
        } else if let Some(link) = line.draft.links.first() {
            let calls_with_id = by_id.entry(link.stored_id_hash).or_default();
            match calls_with_id.waiting {
                Some(call) => {
                    calls_with_id.waiting = calls[call].1;
                    matches.answers[call] = Some(position);
                }
                None => matches.strays.push(position),
            }
        }
    }
    early.extend(
        matches.strays.iter().map(|&position| lines[position].draft.links[0].stored_id_hash),
    );
    // A result may have been stored before its call. It is believed only if it can be no other's.
    matches.strays.retain(|&position| {
        let result = &lines[position].draft;
        let only = by_id.get_mut(&result.links[0].stored_id_hash).filter(|found| found.count == 1);
        let is_same_tool = |call: &mut usize| calls[*call].0.name == result.labels[0].name;
        let call = only.and_then(|only| only.waiting.take_if(is_same_tool));
        call.map(|call| matches.answers[call] = Some(position)).is_none()
    });
    matches
}

/// The call ids and Responses item ids that the request already uses.
#[derive(Default)]
pub(super) struct TakenIds {
    /// Hashes of call ids, each with the number of alternatives tried, so that none is tried twice.
    call_ids: FxHashMap<u64, u64>,
    item_ids: FxHashSet<u64>,
}

impl TakenIds {
    pub(super) fn extend(&mut self, later: Self) {
        self.call_ids.extend(later.call_ids);
        self.item_ids.extend(later.item_ids);
    }

    /// Reserves the label's id, or returns the alternative that was reserved in its place.
    fn claim(&mut self, label: &Label, earlier: &Self, target: &Target) -> Option<String> {
        let tried_earlier = || earlier.call_ids.get(&label.id_hash).copied();
        let mut attempt = self.call_ids.insert(label.id_hash, 0).or_else(tried_earlier)?;
        let (call_id, item_id) = split_call_id(&label.id);
        loop {
            attempt += 1;
            let other = call_id::alternative(call_id, target, attempt);
            if [&*self, earlier].iter().all(|taken| !taken.call_ids.contains_key(&hash_id(&other)))
            {
                self.call_ids.extend([(hash_id(&other), 0), (label.id_hash, attempt)]);
                return Some(join_call_id(other, item_id));
            }
        }
    }
}

/// Returns the assistant message as it is sent, if anything is left of it.
fn settle<'a>(
    pass: &mut RepairRun<'_>,
    item: &Item,
    line: &Line<'a>,
    verdicts: &Verdicts,
    earlier: &TakenIds,
    taken: &mut TakenIds,
) -> Option<Line<'a>> {
    let mut line = line.clone();
    if *verdicts != Verdicts::default() {
        let key = key_of((line.key, "verdicts", verdicts));
        line = pass
            .line(line.entry_id, key, |target| assistant::clean(item.message(), target, verdicts));
    }
    pass.report_findings(&line);
    if line.role() != Role::Assistant {
        return None;
    }
    let labels = line.draft.labels.iter().enumerate();
    let renamed: Vec<_> = labels
        .filter_map(|(call, label)| Some((call, taken.claim(label, earlier, pass.target)?)))
        .collect();
    if !renamed.is_empty() {
        if !line.draft.findings.kinds().contains(&RepairKind::CallIdRewritten) {
            pass.report(RepairKind::CallIdRewritten, line.entry_id);
        }
        pass.revise(&mut line, ("rename calls", &renamed), |message| with_ids(message, &renamed));
    }
    Some(line)
}

fn with_ids(message: &Message, renamed: &[(usize, String)]) -> Message {
    let mut blocks = message.blocks().to_vec();
    let is_call = |block: &&mut Block| matches!(block.part(), Part::ToolCall { .. });
    let mut calls: Vec<_> = blocks.iter_mut().filter(is_call).collect();
    for (call, id) in renamed {
        *calls[*call] = calls[*call].with_field("id", id.as_str());
    }
    message.with_blocks(blocks)
}

fn labelled<'a>(pass: &mut RepairRun<'_>, mut result: Line<'a>, label: &Label) -> Line<'a> {
    pass.report_findings(&result);
    if result.draft.labels[0].hash != label.hash {
        pass.revise(&mut result, ("label", label.hash), |message| {
            message.with_field("toolCallId", &*label.id).with_field("toolName", &*label.name)
        });
    }
    result
}

fn missing_result(pass: &mut RepairRun<'_>, label: &Label) -> Line<'static> {
    let text = match pass.target.api() {
        Api::OpenAiResponses => MISSING_RESPONSES_RESULT,
        _ => MISSING_RESULT,
    };
    pass.invent(("missing result", label.hash), || {
        Message::tool_error(&label.id, &label.name, text)
    })
}

/// Rewrites calls and results as text, for an API that rejects them in a request without tools.
pub(super) fn rewrite_as_text(pass: &mut RepairRun<'_>, lines: &mut [Line<'_>]) {
    for line in lines.iter_mut().filter(|line| !line.draft.labels.is_empty()) {
        pass.report(RepairKind::ToolUseAsText, line.entry_id);
        pass.revise(line, "tools as text", as_text);
    }
}

fn as_text(message: &Message) -> Message {
    if message.role() == Role::ToolResult {
        let outcome = if message.is_error() { "failed" } else { "returned" };
        let heading = format!("[tool {} {outcome}:]", message.tool_name().unwrap_or_default());
        let content = message.blocks().iter().cloned();
        return Message::user_blocks([Block::text(heading)].into_iter().chain(content));
    }
    message.with_blocks(message.blocks().iter().map(|block| match block.part() {
        Part::ToolCall { name, arguments, .. } => {
            Block::text(format!("[called tool {name} with {arguments}]"))
        }
        _ => block.clone(),
    }))
}
