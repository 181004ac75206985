use std::fs;

use futures_lite::future::poll_once;
use turnkeep::session_store::ResetReason;
use turnkeep::{Error, Failure, Inbound, Message, Reader, Sessions, Start, Subagent, Turn};

use crate::harness::*;

#[test]
fn a_conversation_survives_a_restart() {
    let mut host = Host::new("{}");
    let (_, first) = host.say("Hello");
    host.restart();
    let (prompt, second) = host.say("Again");

    assert_eq!(texts(&prompt), ["Hello", "Noted.", "Again"]);
    assert_eq!((first.started(), second.started()), (Start::New, Start::Continued));
    assert_eq!(prompt.report().prefix_change(), None);
    assert_eq!(host.files(), [format!("{}.jsonl", first.session_id())]);
}

#[test]
fn the_row_has_the_model_and_the_size_after_a_turn() {
    let host = Host::new("{}");
    let mut turn = host.begin();
    block_on(turn.append(Message::user("Hello"))).unwrap();
    host.prepare(&mut turn);
    let usage = turnkeep::Usage::new(900, 40).with_cache_read(200);
    block_on(turn.append(Message::assistant("Hi").with_usage(usage))).unwrap();
    block_on(turn.finish()).unwrap();

    let status = block_on(host.sessions.status(&sender_key())).unwrap().unwrap();
    assert_eq!((status.context_tokens(), status.window()), (Some(1140), Some(200_000)));
    assert_eq!(status.row().model(), Some("claude-sonnet-4-6"));
    assert_eq!(
        status.to_string(),
        "Context: 1140 of 200000 tokens\n🧹 Compactions: 0\n\
         Session: agent:main:telegram:default:direct:5550101\n\
         anthropic/claude-sonnet-4-6: 900 in, 40 out (0 reasoning), 200 read from the cache, 0 written to it"
    );
    assert_eq!(status.next_reset(), None);
}

#[test]
fn a_long_conversation_is_compacted_and_every_prompt_fits() {
    let host = Host::new("{}").window(4096);
    let mut compactions = 0;
    for number in 0..30 {
        let (prompt, report) = host.say(&prose(number, 300));
        assert!(prompt.report().size().context().total() + prompt.max_output_tokens() <= 4096);
        assert!(report.setbacks().is_empty(), "{report:?}");
        compactions += report.compactions().len() as u64;
    }
    let status = block_on(host.sessions.status(&sender_key())).unwrap().unwrap();
    assert!(compactions >= 3);
    assert_eq!(status.compaction_count(), compactions);
    assert_eq!(host.history(&sender_key()).len() as u64, 60 + compactions);
}

#[test]
fn a_successor_takes_over_and_search_still_reaches_its_predecessors() {
    let mut host = Host::new("{agents: {defaults: {compaction: {truncateAfterCompaction: true}}}}")
        .window(4096);
    let (_, first) = host.say("The gate code is zanzibar");
    let last = (0..20).fold(None, |_, number| Some(host.say(&prose(number, 300)).1)).unwrap();
    host.restart();

    assert_ne!(first.session_id(), last.session_id());
    assert!(!host.history(&sender_key()).contains(&"The gate code is zanzibar".to_owned()));
    let reader = block_on(host.sessions.reader(&sender_key())).unwrap().unwrap();
    let hit = block_on(reader.search("zanzibar", 5)).unwrap().remove(0);
    let entry = block_on(reader.entry(hit.entry_id())).unwrap().unwrap();
    assert_eq!(entry.message().unwrap().text(), "The gate code is zanzibar");

    block_on(host.sessions.erase(&sender_key())).unwrap();
    assert_eq!(host.files(), [""; 0]);
}

#[test]
fn an_overflow_adopts_the_stated_limit_and_stores_the_message_once() {
    let host = Host::new("{}");
    (0..20).for_each(|number| drop(host.say(&prose(number, 300))));
    let mut turn = host.begin();
    block_on(turn.append(Message::user("And now?"))).unwrap();
    host.prepare(&mut turn);
    let refusal = Failure::new("prompt is too long: 6900 tokens > 4096 maximum").with_status(400);
    block_on(turn.recover(refusal)).unwrap();
    let retry = host.prepare(&mut turn);

    assert_eq!(retry.model().window(), 4096);
    assert!(retry.report().size().context().total() < 4096);
    assert_eq!(host.history(&sender_key()).iter().filter(|text| *text == "And now?").count(), 1);
}

#[test]
fn retries_end() {
    for refusal in ["prompt is too long", "503 overloaded", "invalid api key", "request timed out"]
    {
        let host = Host::new("{}");
        let mut turn = host.begin();
        block_on(turn.append(Message::user("Hello"))).unwrap();
        let error = (0..12).find_map(|_| {
            let prepared = block_on(turn.prepare(&host.request)).err();
            prepared.or_else(|| block_on(turn.recover(Failure::new(refusal))).err())
        });
        assert!(
            matches!(error, Some(Error::Provider { .. } | Error::Compaction(_))),
            "{refusal}: {error:?}"
        );
    }
}

#[test]
fn recovering_before_preparing_is_an_error() {
    let error = block_on(Host::new("{}").begin().recover(Failure::timeout())).unwrap_err();
    assert!(matches!(error, Error::NothingSent));
}

#[test]
fn a_trigger_and_the_morning_each_start_afresh_and_archive_the_old_transcript() {
    let host = Host::new("{session: {reset: {mode: 'daily'}}}");
    host.say("Hello");
    let (prompt, report) = host.say("/new Plan the beds");
    assert_eq!(
        (texts(&prompt), report.started()),
        (vec!["Plan the beds".into()], Start::RolledOver(ResetReason::Trigger))
    );

    host.clock.advance(15 * HOUR + 59 * MINUTE);
    assert_eq!(host.say("Still up").1.started(), Start::Continued);
    host.clock.advance(MINUTE);
    assert_eq!(host.say("Morning").1.started(), Start::RolledOver(ResetReason::Daily));
    assert_eq!(host.files().iter().filter(|name| name.contains(".jsonl.reset.")).count(), 2);
}

#[test]
fn a_thread_and_a_forked_subagent_start_from_their_parent() {
    let host = Host::new("{}");
    let group = Inbound::group("slack", "garden");
    host.say_as(&group, "We grow peas");
    let (prompt, _) = host.say_as(&group.clone().with_thread("7"), "Which kind?");
    assert_eq!(texts(&prompt), ["We grow peas", "Noted.", "Which kind?"]);

    let mut parent = block_on(host.sessions.begin(&group)).unwrap();
    let forked = block_on(parent.spawn(Subagent::forked())).unwrap();
    let isolated = block_on(parent.spawn(Subagent::isolated())).unwrap();
    assert_eq!((forked.branch().items().len(), isolated.branch().items().len()), (2, 0));
    assert_eq!(forked.row().text("spawnedBy"), Some(parent.key().as_str()));
}

#[test]
fn turns_on_one_key_queue_and_readers_do_not() {
    let host = Host::new("{}");
    let mut first = host.begin();
    block_on(first.append(Message::user("Hello"))).unwrap();
    let inbound = sender();
    let mut second = Box::pin(host.sessions.begin(&inbound));
    assert!(block_on(poll_once(&mut second)).is_none());
    assert_eq!(host.history(&sender_key()), ["Hello"]);

    drop(first);
    assert_eq!(block_on(second).unwrap().branch().items().len(), 1);
}

#[test]
fn a_redelivered_message_is_stored_once_even_after_compaction_and_restart() {
    let mut host = Host::new("{}").window(4096);
    let deliver =
        |host: &Host| block_on(host.begin().append_once("tg-1", Message::user("Hello"))).unwrap();
    assert!(deliver(&host));
    assert!(!deliver(&host));
    (0..150).for_each(|number| drop(host.say(&prose(number, 300))));
    host.restart();
    assert!(!deliver(&host));
}

#[test]
fn an_old_format_is_read_as_it_is_and_migrated_by_the_first_write() {
    let mut host = Host::new("{}");
    let path = host.say("Hello").1.transcript().to_owned();
    let old = "{\"type\":\"session\",\"id\":\"s\"}\n\
        {\"type\":\"message\",\"message\":{\"role\":\"user\",\"content\":\"Old\"}}\n";
    fs::write(&path, old).unwrap();
    host.restart();
    assert_eq!(host.begin().branch().items().len(), 1);
    assert_eq!(fs::read_to_string(&path).unwrap(), old);

    host.say("New");
    assert_eq!(host.history(&sender_key()), ["Old", "New", "Noted."]);
    let context = block_on(block_on(Reader::open(&path)).unwrap().context()).unwrap();
    assert_eq!(context.header().unwrap().version(), 3);
}

#[test]
fn a_whole_turn_can_be_spawned_on_a_threaded_executor() {
    fn spawnable<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> T {
        std::thread::spawn(|| block_on(task)).join().unwrap()
    }
    async fn use_everything(sessions: Sessions) -> Result<Turn, Error> {
        let (key, request) = (sender_key(), request(8192));
        let mut turn = sessions.begin(&sender()).await?;
        let id = turn.append(Message::user(prose(0, 900))).await?;
        turn.prepare(&request).await?;
        turn.recover(Failure::timeout()).await?;
        turn.append(Message::assistant(prose(1, 2000))).await?;
        turn.pin("Ask first", &request).await?;
        turn.spawn(Subagent::forked()).await?.finish().await?;
        turn.finish().await?;
        sessions.compact(&key, &request, None).await?;
        let row = sessions.update_row(&key, |row| row.set("label", "Garden")).await?;
        sessions.restore_checkpoint(&key, row.checkpoints()[0].id()).await?;
        sessions.repair(&key).await?;
        let reader = sessions.reader(&key).await?.unwrap();
        assert_eq!(reader.search("topic0", 1).await?[0].entry_id(), &id);
        reader.tail(1).await?;
        sessions.reset(&key).await?;
        sessions.erase(&key).await?;
        sessions.begin_key(&key).await
    }
    let host = Host::new("{}");
    assert_eq!(spawnable(use_everything(host.sessions.clone())).unwrap().started(), Start::New);
}

#[test]
fn a_redelivered_message_is_stored_once_though_a_successor_left_it_behind() {
    let host = Host::new("{agents: {defaults: {compaction: {truncateAfterCompaction: true}}}}");
    let deliver = || block_on(host.begin().append_once("tg-1", Message::user("Hello"))).unwrap();
    assert!(deliver());
    (0..5).for_each(|number| drop(host.say(&prose(number, 2000))));
    block_on(host.sessions.compact(&sender_key(), &host.request, None)).unwrap().unwrap();

    assert!(!host.history(&sender_key()).contains(&"Hello".to_owned()));
    assert!(!deliver());
}
