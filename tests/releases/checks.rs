//! All that `history` stored, read back through the public API.

use std::time::Duration;

use serde_json::json;
use turnkeep::context::CutReason;
use turnkeep::storage::Backend;
use turnkeep::{AgentId, Block, Message, Prompt, SessionKey, Start};

use crate::history::*;

/// Soon enough after the last turn that the cache is warm, and so nothing is pruned anew.
const REOPENED: Duration = Duration::from_mins(12);

pub(crate) async fn all(backend: impl Backend, release: &str) {
    let work = AgentId::new("work");
    let logs = backend.list(&work).await.unwrap();
    assert_eq!(logs.iter().filter(|log| log.name().contains(".jsonl.reset.")).count(), 1);

    let host = Host::new(backend, REOPENED);
    assert_eq!(host.sessions.agents().await.unwrap(), [AgentId::default(), work]);
    compacted_chat(&host).await;
    pruned_chat(&host).await;
    branched_chat(&host).await;
    if release != "0.1" {
        billed_chat(&host).await;
    }

    let job = SessionKey::cron(&AgentId::default(), "tides");
    let run = host.sessions.row(&job).await.unwrap().unwrap().session_id().unwrap();
    let run = SessionKey::cron_run(&AgentId::default(), "tides", &run);
    assert_eq!(history(&host, &run).await, ["Report the tides.", "Noted."]);
}

async fn billed_chat(host: &Host) {
    let mut turn = host.sessions.begin(&customer().with_text("/new")).await.unwrap();
    assert_eq!(turn.started(), Start::Continued);
    assert!(!turn.append_once("1", Message::user("Seeds, please.")).await.unwrap());
    let status = host.sessions.status(turn.key()).await.unwrap().unwrap();
    assert_eq!((status.usage().input(), status.lifetime_usage().input()), (20, 120));
}

async fn compacted_chat(host: &Host) {
    let mut turn = host.ask(&owner(), Message::user("What was the code?")).await;
    let (key, row) = (turn.key().clone(), turn.row().clone());
    assert_eq!(turn.started(), Start::Continued);
    assert_eq!((turn.pins(), turn.standing_rules()), (vec![PIN.into()], vec![RULE.into()]));
    assert_eq!((row.label(), row.compaction_count()), (Some("Garden"), Some(COMPACTIONS)));
    assert_eq!((row.predecessors().len(), row.checkpoints().len()), (2, 2));
    assert!(row.contains("memoryFlushAt"));
    assert_eq!(host.sessions.skills_prompt(&key).await.unwrap(), Some(prose("skills", 30)));

    let hits = turn.reader().search("zanzibar", 10).await.unwrap();
    let first_entry = hits[0].entry_id().as_str();
    let expand = Block::tool_call("a", "recall_expand", json!({ "id": first_entry }));
    let calling = Message::assistant_blocks([expand]);
    let found = turn.run_engine_tool(calling.tool_calls().next().unwrap()).await.unwrap();
    assert!(found.unwrap().text().contains(SECRET));
    let context = turn.reader().context_with_settings().await.unwrap();
    assert_eq!(context.thinking_level(), Some("high"));

    let shown = texts(&host.answer(turn).await);
    assert!([PIN, RULE, first_entry].iter().all(|part| shown[0].contains(part)), "{}", shown[0]);
    assert_eq!(shown[0].matches(SUMMARY).count() as u64, COMPACTIONS, "a layer for each");
    assert!(!shown.concat().contains("zanzibar"));
}

async fn pruned_chat(host: &Host) {
    let prompt = host.say(&readers(), "Still there?").await;
    let cuts = prompt.report().cuts();
    assert_eq!(cuts.iter().filter(|cut| cut.reason() == CutReason::Trimmed).count(), PAGES);
    assert!(!texts(&prompt).concat().contains(EXCLUDED));
    let mut blocks = prompt.messages().flat_map(Message::blocks);
    assert!(blocks.any(|block| block.str_field("data") == Some(PICTURE)));

    let stored = history(host, &host.sessions.route(&readers()).await.unwrap()).await;
    assert!((0..PAGES).all(|number| stored.contains(&prose(&format!("page{number}"), 150))));
    assert!(stored.iter().any(|text| text == EXCLUDED));
}

async fn branched_chat(host: &Host) {
    let rows = host.sessions.rows(&AgentId::new("work")).await.unwrap();
    let [(parent, _), (child, _)] = &rows[..] else { panic!("{rows:?}") };
    assert_eq!(history(host, child).await, ["Which crop?", "Peas.", "Find a seller.", "Noted."]);

    let outline = host.sessions.reader(parent).await.unwrap().unwrap().outline().await.unwrap();
    assert_eq!((outline.branches().len(), outline.labels().len()), (2, 1));
    let prompt = host.say(&colleague(), "Sure?").await;
    assert_eq!(texts(&prompt), ["Which crop?", "Peas.", "When?", "Noted.", "Sure?"]);
}

async fn history(host: &Host, key: &SessionKey) -> Vec<String> {
    let page = host.sessions.reader(key).await.unwrap().unwrap().tail(100).await.unwrap();
    page.items().iter().map(|item| item.message().text().into_owned()).collect()
}

fn texts(prompt: &Prompt) -> Vec<String> {
    prompt.messages().map(|message| message.text().into_owned()).collect()
}
