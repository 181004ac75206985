//! Reports the progress of slow work on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::printable::printable;
use crate::wording;

const TERMINAL_INTERVAL: Duration = Duration::from_millis(500);
const LOG_INTERVAL: Duration = Duration::from_secs(5);
const ERASE_LINE: &str = "\r\x1b[K";
/// The width to which an activity is truncated, since a line that wraps cannot be erased.
const MAX_WIDTH: usize = 64;

/// A progress line that is shown until it is dropped. Drop it before printing anything else.
pub(crate) struct Progress {
    activity: Arc<Mutex<String>>,
    stop: Sender<()>,
    painter: Option<JoinHandle<io::Result<()>>>,
}

impl Progress {
    pub(crate) fn start(activity: impl Into<String>) -> Self {
        let activity = Arc::new(Mutex::new(activity.into()));
        let (shared, (stop, stopped)) = (Arc::clone(&activity), mpsc::channel());
        let painter = thread::Builder::new().spawn(move || paint(&shared, &stopped)).ok();
        Self { activity, stop, painter }
    }

    pub(crate) fn set(&self, activity: String) {
        *self.activity.lock() = activity;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        self.painter.take().map(JoinHandle::join);
    }
}

/// Prints the activity until stopped: redrawn on a terminal, and as a new line in a log.
fn paint(activity: &Mutex<String>, stopped: &Receiver<()>) -> io::Result<()> {
    let (mut stderr, started) = (io::stderr(), Instant::now());
    let (interval, before, after) = match stderr.is_terminal() {
        true => (TERMINAL_INTERVAL, ERASE_LINE, ""),
        false => (LOG_INTERVAL, "", "\n"),
    };
    let mut erasure = "";
    while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
        let activity = wording::opening(&printable(&activity.lock()), MAX_WIDTH);
        write!(stderr, "{before}{activity} ({}){after}", wording::span(started.elapsed()))?;
        erasure = before;
    }
    write!(stderr, "{erasure}")
}
