use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use futures_lite::future::{block_on, yield_now};
use serde_json::json;
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Block, Branch, Draft, Header, Message};

use super::*;
use crate::internal::preserved;
use crate::{
    Budget, CompactionMode, CompactionSettings, Error, Flaw, Order, PinChange, SummaryCache,
    SummaryError, SummaryReply, SummaryRequest,
};

/// A transcript in memory, read afresh for every look.
#[derive(Clone, Default)]
struct Log(Vec<u8>);

impl Log {
    fn of_turns(turns: usize) -> Self {
        let mut log = Self::default();
        log.talk("old", turns);
        log
    }

    fn branch(&self) -> Branch {
        Branch::resume().run(&self.0).unwrap()
    }

    fn append(&mut self, drafts: impl IntoIterator<Item = Draft>) {
        let now = SystemTime::UNIX_EPOCH;
        let batch = self.branch().stage(drafts, now, &Header::new("session", "/", now)).unwrap();
        self.0.extend_from_slice(batch.bytes());
    }

    fn talk(&mut self, topic: &str, turns: usize) {
        let turn = |index| {
            [
                Message::user(format!("{topic}{index}?")),
                Message::assistant("and so on ".repeat(100)),
            ]
        };
        self.append((0..turns).flat_map(turn).map(Draft::message));
    }

    fn store(&mut self, done: &FinishedCompaction) {
        self.append([done.draft(&self.branch()).unwrap()]);
    }

    fn texts(&self) -> Vec<String> {
        self.branch()
            .items()
            .iter()
            .skip(1)
            .map(|item| item.message().text().into_owned())
            .collect()
    }

    fn compact_until(
        &self,
        compactor: &Compactor,
        order: Order,
        deadline: impl Future<Output = ()> + Send,
    ) -> Result<Summarized, Error> {
        fn on_any_thread<Work: Future + Send>(work: Work) -> Work::Output {
            block_on(work)
        }
        let (branch, mut cache) = (self.branch(), SummaryCache::default());
        let task = unpruned(&branch, CompactOptions::new(order));
        on_any_thread(compactor.run(task, &mut cache, deadline))
    }

    fn compact(&self, compactor: &Compactor, order: Order) -> FinishedCompaction {
        done(self.compact_until(compactor, order, pending()))
    }
}

fn done(result: Result<Summarized, Error>) -> FinishedCompaction {
    match result {
        Ok(Summarized::Done(done)) => done,
        other => panic!("{other:?}"),
    }
}

fn settings() -> CompactionSettings {
    CompactionSettings::default()
}

fn keeping_tail() -> Order {
    Order::threshold(Budget::new(8_192, &settings()).unwrap())
}

fn keeping_nothing() -> Order {
    Order::manual(Budget::new(8_192, &settings()).unwrap(), &settings())
}

fn compactor(settings: CompactionSettings, summarizer: impl Summarizer + 'static) -> Compactor {
    Compactor {
        settings,
        estimator: Estimator::default(),
        summarizer: Some(Arc::new(summarizer)),
        providers: [].into(),
        hook: None,
    }
}

fn unpruned(branch: &Branch, options: CompactOptions) -> CompactionTask {
    CompactionTask {
        branch: branch.clone(),
        shown: branch.items().to_vec(),
        options,
        tokens_before: None,
        workspace_instructions: String::new(),
        model_output_limit: None,
        cached_prefix: None,
    }
}

fn answering(answer: Result<&'static str, SummaryError>) -> impl Summarizer {
    move |_| ready(answer.clone().map(SummaryReply::new))
}

impl CompactionHook for HookVerdict {
    fn before_compact<'a>(&'a self, _: PendingCompaction<'a>) -> HookFuture<'a> {
        Box::pin(ready(self.clone()))
    }
}

struct Provider(Result<&'static str, SummaryError>);

impl CompactionProvider for Provider {
    fn summarize<'a>(&'a self, compaction: PendingCompaction<'a>) -> ProviderFuture<'a> {
        assert_eq!(compaction.history()[0].message().text(), "old0?");
        Box::pin(ready(self.0.clone().map(str::to_owned)))
    }
}

#[test]
fn the_second_compaction_summarises_the_tail_that_the_first_kept() {
    let seen = Arc::new(parking_lot::Mutex::new(String::new()));
    let record = Arc::clone(&seen);
    let compactor = compactor(settings(), move |request: SummaryRequest| {
        record.lock().push_str(request.user());
        ready(Ok(SummaryReply::new("So far.")))
    });
    let mut log = Log::of_turns(20);
    log.store(&log.compact(&compactor, keeping_tail()));
    assert!(log.texts().contains(&"old19?".to_owned()) && !seen.lock().contains("old19?"));
    assert!(matches!(
        log.compact_until(&compactor, keeping_tail(), pending()),
        Ok(Summarized::Nothing)
    ));

    log.talk("new", 20);
    log.store(&log.compact(&compactor, keeping_tail()));
    assert!((0..20).all(|index| seen.lock().matches(&format!("old{index}?")).count() == 1));
}

#[test]
fn a_message_that_arrives_meanwhile_appears_once_after_the_tail() {
    for order in [keeping_tail(), keeping_nothing()] {
        let mut log = Log::of_turns(20);
        let done = log.compact(&compactor(settings(), Extractive), order);
        let mut undisturbed = log.clone();
        undisturbed.store(&done);

        log.append([Draft::message(Message::user("Late."))]);
        log.store(&done);
        assert_eq!(log.texts(), [undisturbed.texts(), vec!["Late.".to_owned()]].concat());
    }
}

#[test]
fn a_snapshot_is_summarised_on_another_thread_while_the_conversation_goes_on() {
    let mut log = Log::of_turns(20);
    let task = unpruned(&log.branch(), CompactOptions::new(keeping_nothing()));
    let compactor = compactor(settings(), Extractive);
    let run = async move { compactor.run(task, &mut SummaryCache::default(), pending()).await };
    #[expect(clippy::disallowed_methods, reason = "the thread stands for the host's executor")]
    let running = std::thread::spawn(|| block_on(run));

    log.append([Draft::message(Message::user("Late."))]);
    log.store(&done(running.join().unwrap()));
    assert_eq!(log.texts(), ["Late."]);
}

#[test]
fn a_summary_of_history_that_has_changed_is_not_stored() {
    let log = Log::of_turns(20);
    let done = log.compact(&compactor(settings(), Extractive), keeping_tail());

    let (mut compacted, mut rewound) = (log.clone(), log.clone());
    compacted.store(&done);
    rewound.append([Draft::leaf(Some(log.branch().entries()[3].id().clone()))]);
    rewound.talk("other", 30);
    for changed in [compacted, rewound, Log::default()] {
        assert_eq!(done.draft(&changed.branch()).unwrap_err(), Error::HistoryChanged);
    }
}

#[test]
fn a_checkpoint_is_not_stored_between_a_call_and_a_result_that_came_meanwhile() {
    let answered_meanwhile = |reply: Message| {
        let mut log = Log::of_turns(5);
        log.append([Draft::message(reply)]);
        let done = log.compact(&compactor(settings(), Extractive), keeping_nothing());
        log.append([Draft::message(Message::tool_result("a", "exec", "ok"))]);
        (log, done)
    };
    let call = Message::assistant_blocks([Block::tool_call("a", "exec", json!({}))]);

    let (mut log, done) = answered_meanwhile(call.clone());
    log.store(&done);
    let branch = log.branch();
    let [_summary, kept, result] = branch.items() else { panic!("{:?}", branch.items()) };
    assert_eq!(
        (kept.message().tool_calls().count(), result.message().tool_call_id()),
        (1, Some("a"))
    );

    // No result is expected for a reply that broke off, so its call was summarised.
    let (log, done) = answered_meanwhile(call.with_field("stopReason", "aborted"));
    assert_eq!(done.draft(&log.branch()).unwrap_err(), Error::HistoryChanged);
}

#[test]
fn pins_outlive_their_entries_until_they_are_unpinned() {
    let compactor = compactor(settings(), answering(Ok("So far.")));
    let pin = |change| [Draft::custom(PinChange::CUSTOM_TYPE, json!(change))];
    let mut log = Log::default();
    log.append(pin(PinChange::Pin("Be brief.".into())));
    for order in [keeping_nothing(), keeping_tail(), keeping_tail()] {
        log.talk("more", 20);
        log.store(&log.compact(&compactor, order));
    }
    assert!(log.branch().compaction().unwrap().summary().unwrap().contains("Be brief."));
    assert_eq!(preserved(&log.branch()).pins(), ["Be brief."]);

    log.append(pin(PinChange::Unpin("Be brief.".into())));
    assert_eq!(log.compact(&compactor, keeping_nothing()).summary.text(), "So far.");
}

#[test]
fn a_message_that_the_model_is_not_shown_is_kept_from_the_summariser() {
    let branch = Log::of_turns(5).branch();
    let mut task = unpruned(&branch, CompactOptions::new(keeping_nothing()));
    task.shown.remove(0);
    let done = done(block_on(compactor(settings(), Extractive).run(
        task,
        &mut SummaryCache::default(),
        pending(),
    )));
    assert!(!done.summary.text().contains("old0?") && done.summary.text().contains("old1?"));
}

#[test]
fn a_hook_can_forbid_a_compaction_or_supply_its_summary() {
    let with_hook = |verdict: HookVerdict| {
        let mut compactor = compactor(settings(), answering(Ok("They talked.")));
        compactor.hook = Some(Arc::new(verdict));
        Log::of_turns(5).compact_until(&compactor, keeping_nothing(), pending())
    };
    assert!(matches!(with_hook(HookVerdict::Veto), Ok(Summarized::Vetoed)));
    assert_eq!(done(with_hook(HookVerdict::Proceed)).summary.text(), "They talked.");
    let supplied = done(with_hook(HookVerdict::Supply(NewCompaction::new("Mine.", None))));
    assert_eq!((supplied.summary.text(), &supplied.source), ("Mine.", &SummarySource::Hook));
    assert_eq!(
        with_hook(HookVerdict::Supply(NewCompaction::new(" ", None))).unwrap_err(),
        Flaw::Blank.into()
    );
}

#[test]
fn the_summariser_stands_in_for_a_provider_unless_that_was_cancelled() {
    let source = |id: &str, answer| {
        let mut compactor = compactor(settings().with_provider("mine"), Extractive);
        compactor.providers.insert(id.to_owned(), Arc::new(Provider(answer)));
        let result = Log::of_turns(5).compact_until(&compactor, keeping_nothing(), pending());
        result.map(|result| done(Ok(result)).source)
    };
    assert_eq!(source("mine", Ok("Unaudited.")), Ok(SummarySource::Provider));
    for (id, answer) in
        [("other", Ok("Unused.")), ("mine", Ok(" ")), ("mine", Err(SummaryError::failed("down")))]
    {
        assert_eq!(source(id, answer), Ok(SummarySource::SummarizerAfterProvider));
    }
    assert_eq!(source("mine", Err(SummaryError::Cancelled)), Err(SummaryError::Cancelled.into()));
}

#[test]
fn a_summariser_that_hangs_times_out_or_gives_way_to_excerpts() {
    let with_fallback = |is_on| {
        let compactor = compactor(settings().with_extractive_fallback(is_on), |_| pending());
        Log::of_turns(5).compact_until(&compactor, keeping_nothing(), yield_now())
    };
    assert_eq!(with_fallback(false).unwrap_err(), SummaryError::Timeout.into());
    let done = done(with_fallback(true));
    assert!(done.summary.text().starts_with("[Extractive summary"));
    assert_eq!(done.source, SummarySource::Extractive(SummaryError::Timeout.into()));
}

#[test]
fn excerpts_never_stand_in_for_a_cancelled_compaction() {
    let compactor = compactor(
        settings().with_extractive_fallback(true),
        answering(Err(SummaryError::Cancelled)),
    );
    let result = Log::of_turns(5).compact_until(&compactor, keeping_nothing(), pending());
    assert_eq!(result.unwrap_err(), SummaryError::Cancelled.into());
}

#[test]
fn independent_requests_are_under_way_together() {
    static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    let slow = |request: SummaryRequest| async move {
        MOST.fetch_max(UNDER_WAY.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        yield_now().await;
        UNDER_WAY.fetch_sub(1, Ordering::Relaxed);
        Ok(request.extract())
    };
    Log::of_turns(20).compact(
        &compactor(settings().with_mode(CompactionMode::Safeguard), slow),
        keeping_nothing(),
    );
    assert_eq!(MOST.load(Ordering::Relaxed), 2);
}

#[test]
fn a_summariser_with_less_room_than_it_claims_gets_smaller_requests() {
    let cramped = |request: SummaryRequest| {
        ready(if request.user().len() > 4_000 {
            Err(SummaryError::Overflow)
        } else {
            Ok(SummaryReply::new("So far."))
        })
    };
    assert_eq!(
        Log::of_turns(20)
            .compact(&compactor(settings(), cramped), keeping_nothing())
            .summary
            .text(),
        "So far."
    );
}

#[test]
fn the_size_after_is_close_to_that_of_the_rebuilt_context_and_never_under_it() {
    let mut log = Log::of_turns(20);
    let done = log.compact(&compactor(settings(), Extractive), keeping_tail());
    log.store(&done);
    let rebuilt = Estimator::default().messages(log.branch().items());
    assert!((rebuilt..rebuilt + 30).contains(&done.summary.tokens_after()));
}
