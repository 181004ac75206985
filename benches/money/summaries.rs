//! Who waits for summaries that take 30 seconds each, and what their input costs.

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
    Api, Background, Clock, Extractive, ManualClock, Memory, Message, Model, Prompt, Request, Role,
    SessionKey, Sessions, Step, Summarizer, SummaryRequest, Usage,
};

use crate::Result;
use crate::cache::PrefixCache;

const CALL_TIME: Duration = Duration::from_secs(30);

pub(crate) fn compare(entries: &[Entry]) -> Result<()> {
    println!(
        "| Window | Summaries | Requests | Waited | Turns held after the reply | Compactions | Calls | Billed input |"
    );
    for window in [64_000, 200_000] {
        for (name, is_ahead) in [("in the turn, quoted", false), ("ahead, from the cache", true)] {
            let mut replay = Replay::new(is_ahead);
            let [requests, waited, held, compactions] = replay.run(entries, window)?;
            let Ledger { calls, billed, .. } = *replay.model.ledger.lock();
            println!(
                "| {window} | {name} | {requests} | {waited} | {held} | {compactions} | {calls} | {billed:.0} |"
            );
        }
    }
    Ok(())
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
    calls: u64,
    billed: f64,
}

impl Summarizer for SlowModel {
    fn summarize<'a>(&'a self, request: &'a SummaryRequest) -> SummaryFuture<'a> {
        let prompt = self.reads_cache.then(|| Prompt::for_cached_summary(request)).flatten();
        let (mut ledger, due) = (self.ledger.lock(), self.clock.now() + CALL_TIME);
        ledger.billed += match &prompt {
            Some(prompt) => {
                let before = ledger.cache.billed;
                ledger.cache.bill(&Vec::from_iter(prompt.messages().cloned()), self.clock.now());
                ledger.cache.billed - before
            }
            None => Estimator::default().text(&[request.system(), request.user()].concat()) as f64,
        };
        ledger.calls += 1;
        ledger.due.push(due);
        Box::pin(async move {
            let ended = poll_fn(|context| {
                context.waker().wake_by_ref();
                if self.clock.now() < due { Poll::Pending } else { Poll::Ready(()) }
            });
            ended.await;
            let reply = Extractive.summarize(request).await?;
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

    /// Returns the number of requests, of those that waited, of turns whose end waited, and of compactions.
    fn run(&mut self, entries: &[Entry], window: u64) -> Result<[usize; 4]> {
        let builder = Sessions::builder(Memory::new()).summarizer(self.model.clone());
        let sessions = builder.clock(self.model.clock.clone()).build()?;
        let model =
            Model::new(Api::AnthropicMessages, "claude-opus-4-5", window).with_reasoning(true);
        let (request, key) = (Request::new(model), SessionKey::new("agent:main:main"));
        let messages: Vec<_> = entries
            .iter()
            .filter_map(|entry| Some((entry.timestamp(), entry.message()?)))
            .collect();

        let [mut requests, mut waited, mut held, mut compactions] = [0; 4];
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
                    (requests, waited) = (requests + 1, waited + usize::from(has_waited));
                    let sent = Vec::from_iter(prompt?.messages().cloned());
                    self.model.ledger.lock().cache.bill(&sent, self.model.clock.now());
                    let estimator = Estimator::default();
                    message = message.with_usage(Usage::new(
                        estimator.messages(&sent),
                        estimator.message(&message),
                    ));
                    self.tasks.extend(self.is_ahead.then(|| turn.take_background()).flatten());
                }
                self.move_to(stored_at);
                self.wait_for(turn.append(message.with_timestamp(self.model.clock.now()))).0?;
            }
            let (report, has_waited) = self.wait_for(turn.finish());
            let mut report = report?;
            (held, compactions) =
                (held + usize::from(has_waited), compactions + report.compactions().len());
            self.tasks.extend(self.is_ahead.then(|| report.take_background()).flatten());
        }
        Ok([requests, waited, held, compactions])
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
