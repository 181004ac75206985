//! Stories told through a small gateway that owns a store and a clock.

mod bookkeeping;
mod document;
mod resets;
mod senders;
mod vectors;

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::internal::*;
use crate::*;

struct NamedZone(TimeZone);

impl NamedZone {
    fn new(name: &str) -> Self {
        Self(TimeZone::get(name).unwrap())
    }
}

impl Zone for NamedZone {
    fn offset_seconds(&self, at: SystemTime) -> i32 {
        self.0.to_offset(Timestamp::try_from(at).unwrap()).seconds()
    }
}

fn time(text: &str) -> SystemTime {
    epoch::instant(text.parse::<Timestamp>().unwrap().as_millisecond())
}

fn id(text: &str) -> SessionId {
    text.parse().unwrap()
}

fn row(json: &str) -> Row {
    Row::parse(json).unwrap()
}

struct Gateway {
    settings: SessionSettings,
    store: Document,
    zone: NamedZone,
    now: SystemTime,
    turns: u64,
}

impl Gateway {
    fn new(settings: SessionSettings) -> Self {
        let (zone, now) = (NamedZone::new("UTC"), time("2026-06-13T12:00:00Z"));
        Self { settings, store: Document::default(), zone, now, turns: 0 }
    }

    fn scoped(scope: DmScope) -> Self {
        Self::new(SessionSettings::default().with_dm_scope(scope))
    }

    fn at(&mut self, now: &str) -> &mut Self {
        self.now = time(now);
        self
    }

    fn later(&mut self, minutes: u64) -> &mut Self {
        self.now += Duration::from_mins(minutes);
        self
    }

    fn choose(&self, route: &Route<'_>) -> SessionKey {
        let has_separate_row =
            route.separate_key().is_some_and(|key| self.store.get(key).is_some());
        route.choose(self.store.get(route.key()), has_separate_row).clone()
    }

    fn key_of(&self, inbound: &Inbound) -> SessionKey {
        self.choose(&self.settings.route(inbound))
    }

    fn row_of(&self, inbound: &Inbound) -> &Row {
        self.store.get(&self.key_of(inbound)).unwrap()
    }

    fn receive(&mut self, inbound: &Inbound) -> OpenDecision {
        self.turns += 1;
        let key = self.key_of(inbound);
        let opening =
            OpenInput::new(&key, self.store.get(&key), id(&format!("s{}", self.turns)), self.now)
                .with_inbound(inbound)
                .open(&self.settings, &self.zone);
        self.store.insert(key, opening.row().clone());
        opening
    }

    fn restart(&mut self) {
        self.store = Document::parse(self.store.to_string().as_bytes()).unwrap();
    }
}
