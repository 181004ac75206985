//! The sans-IO protocol that every reader uses.
//!
//! A reader is written as an `async` function over a [`Log`], so that the compiler makes the state
//! machine. It awaits nothing but its [`Scan`]'s caller, and so needs no executor.

use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use crate::error::{Error, Result};
use crate::tree::Index;

const PAGE_BYTES: u64 = 4096;
const FIRST_READ_PAGES: u64 = 32;

/// A sans-IO read of a transcript, which requests byte ranges until it can return a `T`. It asks
/// for bytes and is fed them, until it has a `T`.
///
/// A streaming scan also yields batches of `Y` on the way. Reads are few and grow in size, and a
/// small log takes one.
///
/// ```
/// use turnkeep_transcript::{Branch, Index, ScanStep};
///
/// let log: &[u8] = br#"{"type":"session","version":3,"id":"7f3a"}"#;
/// let len = log.len() as u64;
///
/// let mut scan = Branch::resume();
/// let branch = loop {
///     match scan.step()? {
///         ScanStep::Read(range) => scan.feed(log[range.start as usize..range.end as usize].into(), len),
///         ScanStep::ReadLast(count) => scan.feed(log[len.saturating_sub(count) as usize..].into(), len),
///         ScanStep::Index => scan.feed_index(Index::build().run(log)?.into()),
///         ScanStep::Done(branch) => break branch,
///     }
/// };
/// assert_eq!(branch.header().unwrap().id(), "7f3a");
/// # Ok::<(), turnkeep_transcript::Error>(())
/// ```
#[must_use = "a scan does nothing until it is stepped or run"]
pub struct Scan<T, Y = Infallible> {
    reader: Shared<Option<Reader<T>>>,
    exchange: Shared<Exchange>,
    batch: Shared<Option<Y>>,
}

/// The boxed future that a [`Scan`] polls.
type Reader<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// The outcome of one step of a [`Scan`]: a request for input, a batch or the result.
#[derive(Debug)]
pub enum ScanStep<T, Y = Infallible> {
    /// A request to [`feed`](Scan::feed) the scan this byte range of the log.
    Read(Range<u64>),
    /// A request to [`feed`](Scan::feed) the scan this many last bytes, or all of a shorter log.
    /// The scan ignores whatever is appended after that.
    ReadLast(u64),
    /// A request to call [`feed_index`](Scan::feed_index) with an index of the log as it is now. If
    /// the log has grown since the scan began, the scan goes by the index.
    Index,
    /// A batch of output, after which the caller steps again.
    Yield(Y),
    /// The result of the finished scan.
    Done(T),
}

impl<T, Y> Scan<T, Y> {
    /// Advances the scan until it needs input, yields a batch or is done.
    ///
    /// # Errors
    ///
    /// - [`Error::NotATranscript`], [`Error::LineTooLong`] or [`Error::TooManyEntries`] for a log
    ///   that cannot be read, and [`Error::Changed`] if it was truncated or replaced meanwhile.
    /// - [`Error::OutOfTurn`] if the scan is over, or was not fed what it requested.
    /// - Any error listed by the function that created the scan.
    pub fn step(&mut self) -> Result<ScanStep<T, Y>> {
        let mut reader = self.reader.lock().take().ok_or(Error::OutOfTurn)?;
        if let Poll::Ready(result) = reader.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result.map(ScanStep::Done);
        }
        *self.reader.lock() = Some(reader);
        if let Some(batch) = self.batch.lock().take() {
            return Ok(ScanStep::Yield(batch));
        }
        Ok(match self.exchange.lock().request.take().ok_or(Error::OutOfTurn)? {
            Request::Range(range) => ScanStep::Read(range),
            Request::Last(count) => ScanStep::ReadLast(count),
            Request::Index => ScanStep::Index,
        })
    }

    /// Supplies the bytes that the scan requested. `log_len` is the length that the whole log had
    /// at that moment.
    pub fn feed(&mut self, bytes: Vec<u8>, log_len: u64) {
        self.exchange.lock().bytes = Some((bytes, log_len));
    }

    /// Supplies the index that [`ScanStep::Index`] requested.
    pub fn feed_index(&mut self, index: Arc<Index>) {
        self.exchange.lock().index = Some(index);
    }

    pub(crate) fn streaming<F>(reader: impl FnOnce(Log, Output<Y>) -> F) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let exchange = Exchange { request: None, bytes: None, index: None, page_bytes: PAGE_BYTES };
        let (exchange, batch) = (Shared::new(exchange), Shared::new(None));
        let log = Log { exchange: exchange.share(), len: None, end: Vec::new() };
        let reader: Reader<T> = Box::pin(reader(log, Output(batch.share())));
        Self { reader: Shared::new(Some(reader)), exchange, batch }
    }

    /// Scales every read and budget down, so that small logs take the paths of large ones.
    #[cfg(test)]
    pub(crate) fn with_page_bytes(self, page_bytes: u64) -> Self {
        self.exchange.lock().page_bytes = page_bytes;
        self
    }
}

impl<T> Scan<T> {
    pub(crate) fn new<F>(reader: impl FnOnce(Log) -> F) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Self::streaming(|log, _| reader(log))
    }
}

impl<T, Y> fmt::Debug for Scan<T, Y> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scan").field("is_over", &self.reader.lock().is_none()).finish()
    }
}

/// The input that a reader is waiting for.
enum Request {
    Range(Range<u64>),
    Last(u64),
    Index,
}

/// The request and response that a [`Scan`] and its reader share.
struct Exchange {
    request: Option<Request>,
    bytes: Option<(Vec<u8>, u64)>,
    index: Option<Arc<Index>>,
    page_bytes: u64,
}

/// A reader's handle to the log, whose reads become a [`Scan`]'s requests.
pub(crate) struct Log {
    exchange: Shared<Exchange>,
    len: Option<u64>,
    /// The bytes that came with the length.
    end: Vec<u8>,
}

impl Log {
    /// Converts a number of pages to bytes.
    pub(crate) fn pages(&self, count: u64) -> u64 {
        count * self.exchange.lock().page_bytes
    }

    pub(crate) fn first_read_bytes(&self) -> u64 {
        self.pages(FIRST_READ_PAGES)
    }

    pub(crate) async fn len(&mut self) -> Result<u64> {
        if let Some(len) = self.len {
            return Ok(len);
        }
        let count = self.first_read_bytes();
        let (end, len) = self.ask(Request::Last(count), |exchange| exchange.bytes.take()).await?;
        if end.len() as u64 != count.min(len) {
            return Err(Error::Changed { offset: len.saturating_sub(count) });
        }
        (self.end, self.len) = (end, Some(len));
        Ok(len)
    }

    /// Returns whether the last line lacks its newline.
    pub(crate) async fn is_torn(&mut self) -> Result<bool> {
        self.len().await?;
        Ok(self.end.last().is_some_and(|&byte| byte != b'\n'))
    }

    pub(crate) async fn read(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        if let Some(len) = self.len
            && let Some(start) = range.start.checked_sub(len - self.end.len() as u64)
            && range.end <= len
        {
            return Ok(self.end[start as usize..][..(range.end - range.start) as usize].to_vec());
        }
        let request = Request::Range(range.clone());
        let (bytes, _) = self.ask(request, |exchange| exchange.bytes.take()).await?;
        if bytes.len() as u64 != range.end - range.start {
            return Err(Error::Changed { offset: range.start });
        }
        Ok(bytes)
    }

    pub(crate) async fn index(&mut self) -> Result<Arc<Index>> {
        self.ask(Request::Index, |exchange| exchange.index.take()).await
    }

    async fn ask<A>(&self, request: Request, answer: fn(&mut Exchange) -> Option<A>) -> Result<A> {
        self.exchange.lock().request = Some(request);
        pause().await;
        answer(&mut self.exchange.lock()).ok_or(Error::OutOfTurn)
    }
}

/// The sink for a streaming reader's batches.
pub(crate) struct Output<Y>(Shared<Option<Y>>);

impl<Y> Output<Y> {
    pub(crate) async fn send(&self, batch: Y) {
        *self.0.lock() = Some(batch);
        pause().await;
    }
}

/// Returns from the current step, and goes on in the next.
async fn pause() {
    let mut has_paused = false;
    poll_fn(
        |_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending },
    )
    .await;
}

/// A value shared by a scan and its reader. They never run at once: the lock is only there to make
/// a scan `Send` and `Sync`.
struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
