//! The one source of chance, which the steps share with the backend, the summariser and the engine.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use turnkeep::SummaryRequest;

use crate::event::{Event, Tally};

/// How likely each kind of fault is, in percent. The default is calm.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weather {
    pub(crate) storage: usize,
    pub(crate) drops: usize,
    pub(crate) summarizer: usize,
    pub(crate) engine: usize,
    pub(crate) provider: usize,
}

/// What the library met behind the host's back.
#[derive(Debug, Default)]
pub(crate) struct Incidents {
    pub(crate) faults: Vec<(Event, &'static str)>,
    pub(crate) summary_requests: Vec<SummaryRequest>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Hazards(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    rng: Rng,
    weather: Weather,
    incidents: Incidents,
    tally: Tally,
}

impl Hazards {
    pub(crate) fn reseed(&self, seed: u64) {
        self.0.lock().rng.seed(seed);
    }

    pub(crate) fn within(&self, range: Range<usize>) -> usize {
        self.0.lock().rng.u64(range.start as u64..range.end as u64) as usize
    }

    pub(crate) fn chance(&self, percent: usize) -> bool {
        self.within(0..100) < percent
    }

    pub(crate) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.within(0..choices.len())].clone()
    }

    pub(crate) fn pick_any<T: Clone>(&self, choices: &[T]) -> Option<T> {
        (!choices.is_empty()).then(|| self.pick(choices))
    }

    pub(crate) fn weather(&self) -> Weather {
        self.0.lock().weather
    }

    pub(crate) fn set_weather(&self, weather: Weather) {
        self.0.lock().weather = weather;
    }

    pub(crate) fn note(&self, event: Event) {
        self.0.lock().tally.add(event);
    }

    pub(crate) fn note_if(&self, happened: bool, event: Event) {
        if happened {
            self.note(event);
        }
    }

    pub(crate) fn note_fault(&self, event: Event, detail: &'static str) {
        self.note(event);
        self.0.lock().incidents.faults.push((event, detail));
    }

    pub(crate) fn note_summary_request(&self, request: &SummaryRequest) {
        self.0.lock().incidents.summary_requests.push(request.clone());
    }

    /// Hands what has happened since the last poll to the call that was polled.
    pub(crate) fn move_incidents_to(&self, incidents: &mut Incidents) {
        let recent = &mut self.0.lock().incidents;
        incidents.faults.append(&mut recent.faults);
        incidents.summary_requests.append(&mut recent.summary_requests);
    }

    pub(crate) fn tally(&self) -> Tally {
        self.0.lock().tally.clone()
    }
}
