//! The spans and events of whole turns. They have a program of their own, since a subscriber that one
//! test sets is raced by the tests beside it.

use std::io;
use std::sync::Arc;

use futures_lite::future::block_on;
use parking_lot::Mutex;
use tracing_subscriber::fmt::format::FmtSpan;
use turnkeep::session_store::Pass;
use turnkeep::{
    AgentId, Api, Config, Extractive, Files, Inbound, Message, Model, Request, Sessions, Usage,
};

#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn each_step_has_a_span_with_its_figures_and_none_has_a_text_or_a_peer() -> turnkeep::Result<()> {
    let (output, state) = (Output::default(), tempfile::tempdir().unwrap());
    let writer = output.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    subscriber.with_span_events(FmtSpan::CLOSE).with_writer(move || writer.clone()).init();

    let config = Config::parse("{session: {writeLock: {acquireTimeoutMs: 20}}}").unwrap();
    let sessions =
        Sessions::builder(Files::open(&state)?).config(config).summarizer(Extractive).build()?;
    let request = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", 4096));
    let inbound = Inbound::direct("telegram", "peer-walrus");
    let session = block_on(async {
        let mut turn = sessions.begin(&inbound).await?;
        assert!(sessions.begin(&inbound).await.unwrap_err().is_busy());
        for _ in 0..12 {
            turn.append(Message::user("A walrus needs water. ".repeat(70))).await?;
            turn.prepare(&request).await?;
            turn.append(
                Message::assistant("Noted.").with_usage(Usage::new(5, 1).with_cache_read(2)),
            )
            .await?;
        }
        let report = turn.finish().await?;
        sessions.clean_up(&AgentId::default(), &Pass::cleanup()).await?;
        Ok::<_, turnkeep::Error>(format!("gen_ai.conversation.id=\"{}\"", report.session_id()))
    })?;

    let log = String::from_utf8(output.0.lock().clone()).unwrap();
    assert!(!log.contains("walrus"), "{log}");
    for expected in [
        &["turnkeep.begin", &session, "turnkeep.lease.wait_ms=", "turnkeep.start=New"][..],
        &["turnkeep.begin", "turnkeep.lease.wait_ms=", "error.type=\"busy\""],
        &[
            "turnkeep.prepare",
            &session,
            "gen_ai.request.model=\"gpt-4o\"",
            "turnkeep.prompt.tokens=",
        ],
        &["turnkeep.prepare", "turnkeep.prefix_change=the history was compacted"],
        &["turnkeep.compact", &session, "turnkeep.tokens_before=", "turnkeep.tokens_after="],
        &["turnkeep.summarize", &session],
        &[
            "turnkeep.finish",
            &session,
            "gen_ai.usage.input_tokens=84",
            "gen_ai.usage.output_tokens=12",
        ],
        &["turnkeep.maintenance", "gen_ai.agent.id=\"main\"", "turnkeep.rows_removed=0"],
    ] {
        assert!(
            log.lines().any(|line| expected.iter().all(|part| line.contains(part))),
            "{expected:?}\n{log}"
        );
    }
    Ok(())
}
