//! A few conversations that leave one of everything in storage.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use turnkeep::context::SummaryFuture;
use turnkeep::session_store::FixedOffset;
use turnkeep::storage::Backend;
use turnkeep::{
    AgentId, Api, Block, Config, Draft, FlushOutcome, Inbound, ManualClock, Message, Model, Prompt,
    Request, Sessions, Step, Subagent, Summarizer, SummaryReply, SummaryRequest, Turn, Usage,
};

pub(crate) const SECRET: &str = "The gate code is zanzibar.";
pub(crate) const PIN: &str = "The plot is number 14.";
pub(crate) const RULE: &str = "Never water the seedlings at noon.";
pub(crate) const SUMMARY: &str = "They planned the garden.";
pub(crate) const EXCLUDED: &str = "Forget that I said this.";
pub(crate) const PICTURE: &str = "iVBORw0KGgoAAAAAAAAAAAAA";
pub(crate) const COMPACTIONS: u64 = 2;
pub(crate) const PAGES: usize = 4;

/// 2026-06-15 at noon, UTC.
const START: Duration = Duration::from_secs(1_781_524_800);
const PAUSE: Duration = Duration::from_mins(10);

const CONFIG: &str = r#"{
    plugins: { slots: { contextEngine: "recall" } },
    agents: { defaults: {
        compaction: { mode: "default", truncateAfterCompaction: true, keepRecentTokens: 1000 },
        contextPruning: { mode: "cache-ttl", ttl: "5m", softTrimRatio: 0.1 },
    } },
}"#;

struct Gardener;

impl Summarizer for Gardener {
    fn summarize<'a>(&'a self, _: &'a SummaryRequest) -> SummaryFuture<'a> {
        Box::pin(async { Ok(SummaryReply::new(format!("{SUMMARY}\nRULE: \"{RULE}\""))) })
    }
}

pub(crate) struct Host {
    pub(crate) sessions: Sessions,
    pub(crate) request: Request,
    clock: ManualClock,
}

impl Host {
    pub(crate) fn new(backend: impl Backend, since_start: Duration) -> Self {
        let clock = ManualClock::new(UNIX_EPOCH + START + since_start);
        let builder = Sessions::builder(backend).config(Config::parse(CONFIG).unwrap());
        let builder = builder.clock(clock.clone()).zone(FixedOffset::UTC).workspace("/srv/garden");
        let sessions = builder.summarizer(Gardener).build().unwrap();
        let model = Model::new(Api::AnthropicMessages, "claude-sonnet-4-6", 24_000);
        Self { request: Request::new(model).with_tools(sessions.engine_tools()), sessions, clock }
    }

    pub(crate) async fn ask(&self, inbound: &Inbound, message: Message) -> Turn {
        self.clock.advance(Duration::from_secs(1));
        let mut turn = self.sessions.begin(inbound).await.unwrap();
        turn.append(message).await.unwrap();
        turn
    }

    pub(crate) async fn answer(&self, mut turn: Turn) -> Prompt {
        let prompt = loop {
            match turn.prepare(&self.request).await.unwrap() {
                Step::Send(prompt) => break prompt,
                Step::Flush(mut flush) => {
                    flush.append(Message::assistant("NO_REPLY"));
                    turn.report_flush(flush, FlushOutcome::Done).await.unwrap();
                }
                _ => unreachable!("no other step was asked for"),
            }
        };
        turn.append(Message::assistant("Noted.")).await.unwrap();
        let report = turn.finish().await.unwrap();
        assert!(report.setbacks().is_empty() && report.damage().is_empty(), "{report:?}");
        assert!(report.quarantine().is_none(), "{report:?}");
        prompt
    }

    pub(crate) async fn say(&self, inbound: &Inbound, text: &str) -> Prompt {
        self.answer(self.ask(inbound, Message::user(text)).await).await
    }
}

pub(crate) fn owner() -> Inbound {
    Inbound::direct("telegram", "5550101")
}

pub(crate) fn readers() -> Inbound {
    Inbound::group("slack", "readers")
}

pub(crate) fn colleague() -> Inbound {
    Inbound::direct("slack", "u01").with_agent(AgentId::new("work"))
}

pub(crate) fn customer() -> Inbound {
    Inbound::direct("web", "ada").with_authorized(true).with_message_id("2")
}

pub(crate) fn prose(topic: &str, sentences: usize) -> String {
    format!("{topic}: {}", "The peas need water and a little shade. ".repeat(sentences))
}

pub(crate) async fn write(backend: impl Backend) {
    let host = Host::new(backend, Duration::ZERO);
    compacted_chat(&host).await;
    pruned_chat(&host).await;
    branched_chat(&host).await;
    billed_chat(&host).await;

    let mut run = host.sessions.begin_cron_run(&AgentId::default(), "tides").await.unwrap();
    run.append(Message::user("Report the tides.")).await.unwrap();
    host.answer(run).await;
}

/// A pin, a standing rule, memory flushes, layered summaries and successors.
async fn compacted_chat(host: &Host) {
    let mut turn = host.ask(&owner(), Message::user(format!("{SECRET} {RULE}"))).await;
    let key = turn.key().clone();
    turn.pin(PIN, &host.request).await.unwrap();
    turn.append_entry(Draft::thinking_level_change("high")).await.unwrap();
    host.answer(turn).await;

    for number in 0.. {
        host.say(&owner(), &prose(&format!("topic{number}"), 150)).await;
        if host.sessions.status(&key).await.unwrap().unwrap().compaction_count() == COMPACTIONS {
            break;
        }
    }
    let skills = json!({ "prompt": prose("skills", 30) });
    let change = host.sessions.update_row(&key, |row| {
        row.set_label(Some("Garden"));
        row.set("skillsSnapshot", &skills)
    });
    change.await.unwrap();
}

/// Trimmed tool results, an excluded message and an image.
async fn pruned_chat(host: &Host) {
    let mut turn = host.ask(&readers(), Message::user("Read the pages.")).await;
    for page in (0..PAGES).map(|number| format!("page{number}")) {
        let call = Block::tool_call(page.as_str(), "read", json!({ "path": page }));
        turn.append(Message::assistant_blocks([call])).await.unwrap();
        turn.append(Message::tool_result(page.as_str(), "read", prose(&page, 150))).await.unwrap();
    }
    let excluded = turn.append(Message::user(EXCLUDED)).await.unwrap();
    turn.exclude(&excluded).await.unwrap();
    host.answer(turn).await;
    host.say(&readers(), "Thanks.").await;
    host.say(&readers(), "That is all.").await;

    host.clock.advance(PAUSE);
    let picture = Message::user_blocks([Block::text("Look."), Block::image("image/png", PICTURE)]);
    host.answer(host.ask(&readers(), picture).await).await;
}

/// A second agent, with an archive, a branch that was left, a label and a forked subagent.
async fn branched_chat(host: &Host) {
    host.say(&colleague(), "Before the reset.").await;
    host.sessions.reset(&host.sessions.route(&colleague()).await.unwrap()).await.unwrap();

    let mut turn = host.ask(&colleague(), Message::user("Which crop?")).await;
    let peas = turn.append(Message::assistant("Peas.")).await.unwrap();
    turn.append(Message::user("Or beans?")).await.unwrap();
    turn.append_entry(Draft::leaf(Some(peas.clone()))).await.unwrap();
    turn.append_entry(Draft::label(peas, Some("chosen"))).await.unwrap();

    let mut child = turn.spawn(Subagent::forked()).await.unwrap();
    child.append(Message::user("Find a seller.")).await.unwrap();
    host.answer(child).await;
    turn.append(Message::user("When?")).await.unwrap();
    host.answer(turn).await;
}

/// Receipts and running totals, on both sides of a reset. The first release had neither.
async fn billed_chat(host: &Host) {
    for (id, trigger, input) in [("1", "", 100), ("2", "/new", 20)] {
        let mut turn = host.sessions.begin(&customer().with_text(trigger)).await.unwrap();
        turn.append_once(id, Message::user("Seeds, please.")).await.unwrap();
        turn.append(Message::assistant("Noted.").with_usage(Usage::new(input, 2))).await.unwrap();
        turn.finish().await.unwrap();
    }
}
