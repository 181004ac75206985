//! A session's running totals: each call once, whatever becomes of its reply.

use turnkeep::context::Replacements;
use turnkeep::{EntryId, Message, SessionKey, Subagent, SummaryReply, SummaryRequest, Usage};

use crate::harness::*;

fn reply(model: &str, input: u64) -> Message {
    let usage = Usage::new(input, 10)
        .with_cache_read(3)
        .with_cache_write(2)
        .with_reasoning(4)
        .with_cost(0.1);
    Message::assistant("Noted.")
        .with_model("anthropic-messages", "anthropic", model)
        .with_usage(usage)
}

fn spend(host: &Host, input: u64) -> EntryId {
    host.store([Message::user("Hi"), reply("opus", input)])[1].clone()
}

fn inputs(host: &Host, key: &SessionKey) -> Vec<(String, u64)> {
    let status = block_on(host.sessions.status(key)).unwrap().unwrap();
    status.usage_by_model().map(|(model, usage)| (model.to_owned(), usage.input())).collect()
}

fn total(host: &Host) -> u64 {
    inputs(host, &sender_key()).iter().map(|(_, input)| input).sum()
}

#[test]
fn the_status_shows_each_models_totals_and_the_key() {
    let host = Host::new("{}");
    host.store([Message::user("Hi"), reply("opus", 100), reply("haiku", 7), reply("opus", 20)]);
    let status = block_on(host.sessions.status(&sender_key())).unwrap().unwrap();
    assert_eq!((status.usage().output(), status.usage().cost()), (30, Some(0.3)));
    assert!(status.to_string().ends_with(
        "\nSession: agent:main:telegram:default:direct:5550101\n\
         anthropic/haiku: 7 in, 10 out (4 reasoning), 3 read from the cache, 2 written to it, $0.1000\n\
         anthropic/opus: 120 in, 20 out (8 reasoning), 6 read from the cache, 4 written to it, $0.2000"
    ), "{status}");
}

#[test]
fn dropped_turns_abandoned_branches_and_purged_replies_count_once_and_copies_not_at_all() {
    for config in ["{}", SUCCESSORS] {
        let mut host = Host::new(config).window(8000);
        let first = spend(&host, 1);
        block_on(host.begin().append_once("r", reply("opus", 2))).unwrap();
        assert_eq!(total(&host), 3);
        block_on(host.begin().append_once("r", reply("opus", 2))).unwrap();
        let second = spend(&host, 4);

        let mut turn = host.begin();
        block_on(turn.rewrite(Replacements::new([(first.clone(), reply("opus", 1))]))).unwrap();
        block_on(turn.append(reply("opus", 8))).unwrap();
        block_on(turn.finish()).unwrap();
        host.bury();
        spend(&host, 16);
        host.restart();
        assert_eq!(total(&host), 31);

        block_on(host.begin().rewind(&second)).unwrap();
        spend(&host, 32);
        block_on(host.sessions.purge(&sender_key(), &first)).unwrap();
        spend(&host, 64);
        assert_eq!(total(&host), 127, "{config}");

        block_on(host.sessions.reset(&sender_key())).unwrap();
        assert_eq!(total(&host), 0);
    }
}

#[test]
fn a_fork_pays_only_for_its_own_calls() {
    let host = Host::new("{}");
    spend(&host, 1);
    let mut child = block_on(host.begin().spawn(Subagent::forked())).unwrap();
    block_on(child.append(reply("haiku", 2))).unwrap();
    let key = block_on(child.finish()).unwrap().key().clone();
    assert_eq!(inputs(&host, &key), [("anthropic/haiku".to_owned(), 2)]);
}

#[test]
fn summaries_count_under_their_model_even_when_they_are_never_used() {
    let summarize = |_: SummaryRequest| async {
        Ok(SummaryReply::new("They talked.")
            .with_usage(Usage::new(1000, 5))
            .with_model("openai/mini"))
    };
    let host = Host::with("{}", move |builder| builder.summarizer(summarize)).window(8000);
    let work =
        (0..20).find_map(|number| host.say(&prose(number, 300)).1.take_background()).unwrap();
    block_on(work).unwrap();
    let ahead = inputs(&host, &sender_key());
    assert!(ahead[0].0 == "openai/mini" && ahead[0].1 >= 1000);

    // The compaction takes the summary that was written ahead, and so costs nothing more.
    (0..20).find(|&number| !host.say(&prose(number, 300)).1.compactions().is_empty()).unwrap();
    assert_eq!(inputs(&host, &sender_key()), ahead);
}

#[test]
fn a_session_that_was_stored_without_totals_is_counted_from_all_its_files() {
    let host = Host::new(SUCCESSORS).window(8000);
    spend(&host, 1);
    (0..4).for_each(|number| drop(host.say(&prose(number, 900))));
    spend(&host, 2);
    host.clock.advance(MINUTE);
    block_on(host.begin().compact(&host.request, None)).unwrap().unwrap();
    spend(&host, 4);
    block_on(host.sessions.update_row(&sender_key(), |row| Ok(_ = row.remove("turnkeepUsage"))))
        .unwrap();
    spend(&host, 8);
    assert_eq!(total(&host), 15);
    spend(&host, 16);
    assert_eq!(total(&host), 31);
}

#[test]
fn no_reset_wipes_what_the_conversation_has_cost() {
    let host = Host::new("{session: {reset: {mode: 'daily'}}}");
    let lifetime = |key| block_on(host.sessions.status(key)).unwrap().unwrap().lifetime_usage();
    spend(&host, 1);
    host.say("/new");
    block_on(host.begin().append(reply("haiku", 2))).unwrap();
    block_on(host.sessions.reset(&sender_key())).unwrap();
    spend(&host, 4);
    host.clock.advance(DAY);
    spend(&host, 8);
    let (key, thread) = (sender_key(), host.say_as(&sender().with_thread("1"), "Hi").1);
    assert_eq!((total(&host), lifetime(&key).input(), lifetime(thread.key()).input()), (8, 15, 0));
}

#[cfg(feature = "wire")]
#[test]
fn a_reply_that_the_user_stops_is_billed_as_far_as_the_provider_has_counted() {
    use turnkeep::{Api, Model};

    let host = Host::new("{}");
    for (api, event) in [
        (
            Api::AnthropicMessages,
            r#"{"type":"message_start","message":{"usage":{"input_tokens":900}}}"#,
        ),
        (Api::Gemini, r#"{"usageMetadata":{"promptTokenCount":80}}"#),
    ] {
        let mut stream = Model::new(api, "any", 8000).reply_stream();
        stream.push(format!("data: {event}\n\n").as_bytes()).unwrap();
        host.store([Message::user("Hi"), stream.cancel(std::time::UNIX_EPOCH)]);
    }
    assert_eq!(total(&host), 980);
}

#[test]
fn a_summary_that_is_answered_after_a_reset_is_still_billed() {
    let sessions = std::sync::Arc::new(std::sync::OnceLock::<turnkeep::Sessions>::new());
    let replica = sessions.clone();
    let summarize = move |_: SummaryRequest| {
        let replica = replica.clone();
        async move {
            replica.get().unwrap().reset(&sender_key()).await.unwrap();
            Ok(SummaryReply::new("They talked.").with_usage(Usage::new(1000, 5)))
        }
    };
    let host = Host::with("{}", move |builder| builder.summarizer(summarize.clone())).window(8000);
    sessions.set(host.replica()).unwrap();
    let work = (0..20).find_map(|number| host.say(&prose(number, 300)).1.take_background());
    block_on(work.unwrap()).ok();
    let status = block_on(host.sessions.status(&sender_key())).unwrap().unwrap();
    assert!(status.usage().input() == 0 && status.lifetime_usage().input() >= 1000);
}
