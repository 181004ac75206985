//! Random transcripts and random drafts.

use fastrand::Rng;
use serde_json::json;

use super::HEADER;
use crate::{Block, Draft, EntryId, Message};

/// A log of entries `e0`, `e1` and so on. Some logs are nearly straight and some are all faults:
/// branches, leaf moves, side entries, links, repeated ids, loops, lost parents and bad lines.
pub(super) fn log(random: &mut Rng) -> Vec<u8> {
    let count = random.usize(1..40);
    let oddity = [0, 3, 10, 30][random.usize(..4)];
    let mut log = format!("{HEADER}\n");
    let mut previous = "null".to_owned();
    for number in 0..count {
        let earlier =
            |random: &mut Rng| format!("\"e{}\"", number.saturating_sub(random.usize(1..8)));
        let anywhere = |random: &mut Rng| match random.u8(..8) {
            0 => "null".to_owned(),
            1 => format!("\"e{}\"", random.usize(..count + 2)),
            _ => earlier(random),
        };
        let is_odd = |random: &mut Rng| random.u8(..100) < oddity;

        let id = if is_odd(random) && random.bool() {
            earlier(random)
        } else {
            format!("\"e{number}\"")
        };
        let parent = if is_odd(random) { anywhere(random) } else { previous };
        let side = if is_odd(random) { r#""appendMode":"side","# } else { "" };
        let (kind, fields) = match random.u8(..12) {
            _ if is_odd(random) && random.bool() => {
                ("novel", r#""big":12345678901234567890123"#.into())
            }
            _ if is_odd(random) => {
                let cursor =
                    random.bool().then(|| format!(r#","appendParentId":{}"#, anywhere(random)));
                (
                    "leaf",
                    format!(r#""targetId":{}{}"#, anywhere(random), cursor.unwrap_or_default()),
                )
            }
            0 => (
                "compaction",
                format!(r#""summary":"s{number}","firstKeptEntryId":{}"#, earlier(random)),
            ),
            1 if random.bool() => {
                let kept =
                    random.bool().then(|| format!(r#","firstKeptEntryId":{}"#, earlier(random)));
                ("reset", format!(r#""reason":"daily"{}"#, kept.unwrap_or_default()))
            }
            1 => ("thinking_level_change", format!(r#""thinkingLevel":"t{number}""#)),
            2 => ("custom", r#""customType":"note""#.into()),
            3..7 => {
                let reply = format!(r#""content":"m{number}","provider":"p","model":"m{number}""#);
                ("message", format!(r#""message":{{"role":"assistant",{reply}}}"#))
            }
            _ => ("message", format!(r#""message":{{"role":"user","content":"m{number}"}}"#)),
        };
        let line = format!(
            r#"{{"type":"{kind}","id":{id},"parentId":{parent},"timestamp":"x",{side}{fields}}}"#
        );
        log += &match random.u8(..4) {
            0 if is_odd(random) => line[..random.usize(1..line.len())].to_owned(),
            1 if is_odd(random) => line.replace(r#""content":"#, r#""content"?"#),
            _ => line,
        };
        log.push('\n');
        previous = id;
    }
    log.into_bytes()
}

pub(super) fn draft(random: &mut Rng, ids: &[EntryId]) -> Draft {
    let recent = random.choice(&ids[ids.len().saturating_sub(6)..]).cloned();
    let letters = ['a', ' ', '\n', '"', '\\', '\0', '\u{2028}', '{', '白', '🌱'];
    let text: String =
        (0..random.usize(..12)).map(|_| letters[random.usize(..letters.len())]).collect();
    let draft = match random.u8(..18) {
        0 => {
            Draft::compaction(&text, recent, random.u64(..)).with_details(json!({"files": [text]}))
        }
        1 => Draft::leaf(recent),
        2 => Draft::branch_summary(recent, &text).from_hook(),
        3 => Draft::label(recent.unwrap_or("e0".into()), Some(&text)),
        4 => Draft::session_info(&text),
        5 => Draft::model_change("p", &text),
        6 => Draft::thinking_level_change(&text),
        7 => Draft::custom("note", json!({"text": text})),
        8 => Draft::custom("note", json!(text)).on_side(),
        9 => Draft::custom_message("note", json!([{"type": "text", "text": text}]), true),
        10 => Draft::message(Message::tool_result("c1", "read", text)),
        11 => {
            let call = Block::tool_call("c1", "read", json!({"path": text}));
            let reply = Message::assistant_blocks([call]);
            Draft::message(reply.with_model("openai-chatgpt-responses", "openai", "m"))
        }
        12 => Draft::message(Message::assistant(text)),
        _ => Draft::message(Message::user(text)),
    };
    if random.u8(..8) == 0 {
        draft.with_id(format!("given-{}", random.u32(..)).into())
    } else {
        draft
    }
}
