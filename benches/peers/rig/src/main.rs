//! rig-memory's side of the comparison, with a `DirStore` folder for each session.
//!
//! `DirStore` never syncs, so a turn here ends by syncing its log, as durable as the others' turns.

#[path = "../../meter.rs"]
mod meter;

use std::collections::HashMap;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, thread};

use rig_core::completion::Message;
use rig_core::conversation::Conversation;
use rig_memory::{DirStore, SummaryState, Writer, apply_summary, estimate_tokens, load, save};
use serde_json::{Value, json};

use crate::meter::{CROWD, EXCHANGES, QUESTION, Result, answer, measure, user_of};

const AGENT: &str = "main";

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let folder = |user: usize| Path::new(&arguments[1]).join(user.to_string());
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["import", _, file] => import(folder(0), &fs::read_to_string(file)?),
        ["seed", _, stored] => (0..stored.parse()?).try_for_each(|user| seed(folder(user))),
        ["resume", _, count, _] => measure(count.parse()?, 1, |_| {
            Ok(load(&DirStore::open(folder(0))?, AGENT)?.messages().len())
        }),
        ["turn", _, count, stored] => {
            let stored = stored.parse()?;
            measure(count.parse()?, 1, |number| turn(&folder(user_of(number, stored))))
        }
        // Its calls block, so it has as many turns under way as it has threads.
        ["crowd", _, count, stored] => {
            let (stored, cores) =
                (stored.parse()?, thread::available_parallelism()?.get().min(CROWD));
            let share =
                |core| (core..stored).step_by(cores).try_fold(0, |_, user| turn(&folder(user)));
            measure(count.parse()?, stored, |_| {
                thread::scope(|scope| {
                    let threads =
                        Vec::from_iter((0..cores).map(|core| scope.spawn(move || share(core))));
                    threads
                        .into_iter()
                        .try_fold(0, |_, it| it.join().map_err(|_| "a thread panicked")?)
                })
            })
        }
        _ => Err("there is no such case".into()),
    }
}

/// Loads and saves for each request, as the crate's example has a server do.
fn turn(folder: &Path) -> Result<usize> {
    let store = DirStore::open(folder)?;
    let mut conversation = load(&store, AGENT)?;
    conversation.push(Message::user(QUESTION));
    save(&store, AGENT, &mut conversation)?;

    let request = conversation.request_view();
    request.validate()?;
    black_box(estimate_tokens(request.messages()));
    let messages = request.messages().len();

    conversation.push(Message::assistant(answer()));
    save(&store, AGENT, &mut conversation)?;
    fs::File::open(folder.join(format!("logs/{AGENT}.jsonl")))?.sync_data()?;
    Ok(messages)
}

fn seed(folder: PathBuf) -> Result<()> {
    let mut conversation = Conversation::new();
    conversation.extend(
        (0..EXCHANGES).flat_map(|_| [Message::user(QUESTION), Message::assistant(answer())]),
    );
    Ok(save(&DirStore::open(folder)?, AGENT, &mut conversation)?)
}

fn import(folder: PathBuf, transcript: &str) -> Result<()> {
    let (writer, _) = Writer::open(Arc::new(DirStore::open(folder)?))?;
    writer.start();
    let (mut conversation, mut ids) = (Conversation::new(), HashMap::new());
    for line in transcript.lines().skip(1) {
        let entry: Value = serde_json::from_str(line)?;
        if let Some(summary) = entry["summary"].as_str() {
            let first_kept = ids.get(&entry["firstKeptEntryId"]).copied();
            let state = SummaryState { summary: summary.into(), tracked: Vec::new() };
            apply_summary(&mut conversation, first_kept, &state).ok_or("rig refused a cut")?;
        } else {
            ids.insert(entry["id"].clone(), conversation.push(in_rigs_form(&entry["message"])?));
        }
        writer.save(AGENT, &mut conversation);
    }
    Ok(writer.flush()?)
}

fn in_rigs_form(message: &Value) -> Result<Message> {
    let blocks =
        message["content"].as_array().into_iter().flatten().map(|block| match block.get("text") {
            Some(_) => block.clone(),
            None => {
                let function = json!({"name": block["name"], "arguments": block["arguments"]});
                json!({"type": "toolcall", "id": {"provider": block["id"]}, "function": function})
            }
        });
    let (mut role, mut content) = (message["role"].clone(), Value::from_iter(blocks));
    if let Some(call) = message.get("toolCallId") {
        let name = &message["toolName"];
        role = json!("user");
        content = json!([{"type": "toolresult", "call": {"provider": call}, "name": name, "content": content}]);
    }
    Ok(serde_json::from_value(json!({"role": role, "content": content}))?)
}
