//! A host that replays the recording, with a summariser whose calls take 30 seconds each.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use turnkeep::context::SummaryFuture;
use turnkeep::pruning::Estimator;
use turnkeep::transcript::Entry;
use turnkeep::{
    Api, Background, Clock, Config, Extractive, ManualClock, Memory, Message, Model, Prompt,
    Request, Role, SessionKey, Sessions, Step, Summarizer, SummaryRequest, Usage,
};

use crate::Result;
use crate::cache::PrefixCache;

const CALL_TIME: Duration = Duration::from_secs(30);

/// The price of an output token, where an uncached input token costs 1.
const OUTPUT_PRICE: f64 = 5.0;

/// What one replay did and cost.
#[derive(Default)]
pub(crate) struct Outcome {
    /// The whole bill so far, summaries included, after each request.
    pub(crate) running_bill: Vec<f64>,
    /// Requests that waited for a summary.
    pub(crate) waited: usize,
    /// Turns whose end waited for one.
    pub(crate) held: usize,
    pub(crate) compactions: usize,
    pub(crate) summary_calls: u64,
    pub(crate) summary_input: f64,
    pub(crate) summary_output: f64,
    /// Requests that did not begin with the one before.
    pub(crate) prefix_changes: usize,
}

/// Replays the messages of `entries`. With `is_ahead`, summaries run in the background, from the cache.
pub(crate) fn replay(
    entries: &[Entry],
    window: u64,
    config: Config,
    is_ahead: bool,
) -> Result<Outcome> {
    Replay::new(is_ahead).run(entries, window, config)
}

/// A summariser whose calls take their time on the replay's clock. It answers with excerpts.
#[derive(Clone)]
struct SlowModel {
    clock: ManualClock,
    reads_cache: bool,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Ledger {
    cache: PrefixCache,
    /// The times at which calls end.
    due: Vec<SystemTime>,
    requests_billed: f64,
    outcome: Outcome,
}

impl Ledger {
    fn note_request(&mut self, prompt: &Prompt, has_waited: bool, now: SystemTime) {
        self.requests_billed += self.cache.bill(prompt, now);
        let outcome = &mut self.outcome;
        outcome
            .running_bill
            .push(self.requests_billed + outcome.summary_input + outcome.summary_output);
        outcome.waited += usize::from(has_waited);
        outcome.prefix_changes += usize::from(prompt.report().prefix_change().is_some());
    }
}

impl Summarizer for SlowModel {
    fn summarize<'a>(&'a self, request: &'a SummaryRequest) -> SummaryFuture<'a> {
        let prompt = self.reads_cache.then(|| Prompt::for_cached_summary(request)).flatten();
        let (mut ledger, due) = (self.ledger.lock(), self.clock.now() + CALL_TIME);
        let input = match &prompt {
            Some(prompt) => ledger.cache.bill(prompt, self.clock.now()),
            None => Estimator::default().text(&[request.system(), request.user()].concat()) as f64,
        };
        ledger.outcome.summary_input += input;
        ledger.outcome.summary_calls += 1;
        ledger.due.push(due);
        Box::pin(async move {
            let ended = poll_fn(|context| {
                context.waker().wake_by_ref();
                if self.clock.now() < due { Poll::Pending } else { Poll::Ready(()) }
            });
            ended.await;
            let reply = Extractive.summarize(request).await?;
            let output = Estimator::default().text(reply.text()) as f64 * OUTPUT_PRICE;
            self.ledger.lock().outcome.summary_output += output;
            Ok(prompt
                .map(|prompt| prompt.summary_reply(&Message::assistant(reply.text())))
                .unwrap_or(reply))
        })
    }
}

/// A host with one thread, whose clock moves only to the next thing that happens.
struct Replay {
    model: SlowModel,
    is_ahead: bool,
    tasks: Vec<Background>,
}

impl Replay {
    fn new(is_ahead: bool) -> Self {
        let model = SlowModel {
            clock: ManualClock::new(UNIX_EPOCH),
            reads_cache: is_ahead,
            ledger: Arc::default(),
        };
        Self { model, is_ahead, tasks: Vec::new() }
    }

    fn run(&mut self, entries: &[Entry], window: u64, config: Config) -> Result<Outcome> {
        let builder = Sessions::builder(Memory::new()).summarizer(self.model.clone());
        let sessions = builder.config(config).clock(self.model.clock.clone()).build()?;
        let model =
            Model::new(Api::AnthropicMessages, "claude-opus-4-5", window).with_reasoning(true);
        let request = Request::new(model).with_tools(sessions.engine_tools());
        let key = SessionKey::new("agent:main:main");
        let messages: Vec<_> = entries
            .iter()
            .filter_map(|entry| Some((entry.timestamp(), entry.message()?)))
            .collect();

        for exchange in messages.chunk_by(|_, (_, next)| next.role() != Role::User) {
            self.move_to(exchange[0].0);
            let mut turn = self.wait_for(sessions.begin_key(&key)).0?;
            for &(stored_at, message) in exchange {
                let mut message = message.without_field("usage");
                if message.role() == Role::Assistant {
                    self.move_to(message.timestamp().unwrap_or(UNIX_EPOCH));
                    let (prompt, has_waited) = self.wait_for(async {
                        loop {
                            if let Step::Send(prompt) = turn.prepare(&request).await? {
                                return Ok::<_, turnkeep::Error>(prompt);
                            }
                        }
                    });
                    let (prompt, estimator) = (prompt?, Estimator::default());
                    self.model.ledger.lock().note_request(
                        &prompt,
                        has_waited,
                        self.model.clock.now(),
                    );
                    let sent = prompt.report().size();
                    let sent = sent.overhead_tokens() + sent.message_tokens();
                    message = message.with_usage(Usage::new(sent, estimator.message(&message)));
                    self.tasks.extend(self.is_ahead.then(|| turn.take_background()).flatten());
                }
                self.move_to(stored_at);
                self.wait_for(turn.append(message.with_timestamp(self.model.clock.now()))).0?;
            }
            let (report, has_waited) = self.wait_for(turn.finish());
            let mut report = report?;
            let outcome = &mut self.model.ledger.lock().outcome;
            outcome.held += usize::from(has_waited);
            outcome.compactions += report.compactions().len();
            self.tasks.extend(self.is_ahead.then(|| report.take_background()).flatten());
        }
        Ok(std::mem::take(&mut self.model.ledger.lock().outcome))
    }

    /// Runs a call to its end, and returns whether time had to pass for that.
    fn wait_for<T>(&mut self, call: impl Future<Output = T>) -> (T, bool) {
        let (mut call, began) = (pin!(call), self.model.clock.now());
        loop {
            // A call may yield a few times without waiting for anything.
            for _ in 0..100 {
                if let Poll::Ready(done) =
                    call.as_mut().poll(&mut Context::from_waker(Waker::noop()))
                {
                    return (done, self.model.clock.now() > began);
                }
                self.poll_tasks();
            }
            self.next_due().into_iter().for_each(|due| self.model.clock.set(due));
        }
    }

    fn move_to(&mut self, time: SystemTime) {
        self.poll_tasks();
        while let Some(due) = self.next_due().filter(|due| *due <= time) {
            self.model.clock.set(due);
            self.poll_tasks();
        }
        self.model.clock.set(time.max(self.model.clock.now()));
    }

    fn next_due(&self) -> Option<SystemTime> {
        self.model
            .ledger
            .lock()
            .due
            .iter()
            .copied()
            .filter(|due| *due > self.model.clock.now())
            .min()
    }

    fn poll_tasks(&mut self) {
        let context = &mut Context::from_waker(Waker::noop());
        self.tasks.retain_mut(|task| Pin::new(task).poll(context).is_pending());
    }
}
