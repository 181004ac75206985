//! Decides at the start of a turn whether to continue the session or begin another.

use std::time::SystemTime;

use crate::id::SessionId;
use crate::key::SessionKey;
use crate::reset::{Activity, NextReset, ResetReason, ResetType, Zone};
use crate::routing::{Inbound, SenderStatus, delivery};
use crate::row::{Receipt, Row};
use crate::settings::SessionSettings;
use crate::{epoch, rollover};

/// The input from which [`Self::open`] decides whether a turn continues or resets its session.
///
/// Without an [`Inbound`] the turn is background work, which never ends a session.
#[derive(Clone, Debug)]
pub struct OpenInput<'a> {
    key: &'a SessionKey,
    row: Option<&'a Row>,
    fresh_id: SessionId,
    now: SystemTime,
    inbound: Option<&'a Inbound>,
    header_time: Option<SystemTime>,
    is_manual_reset: bool,
}

impl Inbound {
    /// Returns what follows the reset trigger, if this is an authorised person's message that begins with one.
    #[doc(hidden)]
    pub fn text_after_trigger(&self, settings: &SessionSettings) -> Option<&str> {
        let may_reset = self.is_authorized && !self.is_system_event();
        settings.resets.after_trigger(self.text()).filter(|_| may_reset)
    }
}

impl<'a> OpenInput<'a> {
    /// Creates the input for a turn on `key`, whose stored row is `row`. `fresh_id` is used only if
    /// a session begins.
    pub fn new(
        key: &'a SessionKey,
        row: Option<&'a Row>,
        fresh_id: SessionId,
        now: SystemTime,
    ) -> Self {
        Self { key, row, fresh_id, now, inbound: None, header_time: None, is_manual_reset: false }
    }

    /// Sets the message that starts the turn.
    #[must_use]
    pub fn with_inbound(self, inbound: &'a Inbound) -> Self {
        Self { inbound: Some(inbound), ..self }
    }

    /// Forces a reset, whatever the session's age.
    #[must_use]
    pub fn with_manual_reset(self) -> Self {
        Self { is_manual_reset: true, ..self }
    }

    /// Returns whether the transcript's header is needed, because an old row lacks a start time.
    pub fn needs_header(&self) -> bool {
        self.row.is_some_and(|row| row.session_id().is_some() && row.session_started_at().is_none())
    }

    /// Sets the session id and the timestamp from the transcript's header.
    #[must_use]
    pub fn with_header(self, id: &str, timestamp: SystemTime) -> Self {
        let is_this_session = self.row.and_then(|row| row.text("sessionId")) == Some(id);
        Self { header_time: is_this_session.then_some(timestamp), ..self }
    }

    /// Decides which session the turn belongs to, and returns it with the updated row.
    pub fn open(self, settings: &SessionSettings, zone: &dyn Zone) -> OpenDecision {
        let after_trigger = self.inbound.and_then(|inbound| inbound.text_after_trigger(settings));
        let trigger = self.inbound.filter(|_| after_trigger.is_some());
        let receipt = trigger.and_then(|it| it.message_id.as_deref()).map(Receipt::of_trigger);
        let is_redelivered =
            receipt.as_ref().zip(self.row).is_some_and(|(it, row)| row.has_receipt(it));
        let mut opening = match self.row.and_then(|row| Some((row, row.session_id()?))) {
            None => self.first_session(),
            Some((row, _)) if self.is_manual_reset => self.roll_over(row, ResetReason::Manual),
            Some((row, _)) if after_trigger.is_some() && !is_redelivered => {
                self.roll_over(row, ResetReason::Trigger)
            }
            Some((row, id)) => match self.expiry(row, settings, zone) {
                Some(reason) => self.roll_over(row, reason),
                None => self.carry_on(row, id),
            },
        };
        receipt.iter().for_each(|receipt| opening.row.add_receipt(receipt));
        opening.wants_fork &= after_trigger.is_none();
        opening.text_after_trigger = after_trigger.map(String::from);
        if self.message_from_a_person().is_some() {
            opening.row.set_time("lastInteractionAt", self.now);
        }
        self.settle_address(&mut opening, settings);
        opening
    }

    /// Begins a cron job's run in a session of its own. Store the row under the job's key and under
    /// [`SessionKey::cron_run`]. The transcript of the run before stays with that run's row.
    pub fn open_isolated_run(self) -> OpenDecision {
        let job = self.row.cloned().unwrap_or_default();
        let row = rollover::for_isolated_run(&job, &self.fresh_id, self.now);
        let mut opening = self.begun(Start::New, row);
        if job.session_id().is_none() {
            opening.row.displace(&job);
        }
        opening
    }

    /// Begins a subagent's session, recording its parent and its depth.
    pub fn open_subagent(self, parent: &SessionKey, parent_row: Option<&Row>) -> OpenDecision {
        let mut opening = self.first_session();
        let parent_depth = parent_row.and_then(|row| row.count("spawnDepth")).unwrap_or(0);
        opening.row.set_text("spawnedBy", parent.as_str());
        opening.row.set_value("spawnDepth", parent_depth.saturating_add(1));
        opening
    }

    fn message_from_a_person(&self) -> Option<&'a Inbound> {
        self.inbound.filter(|inbound| !inbound.is_system_event())
    }

    fn expiry(
        &self,
        row: &Row,
        settings: &SessionSettings,
        zone: &dyn Zone,
    ) -> Option<ResetReason> {
        let inbound = self.message_from_a_person()?;
        if inbound.resumes == row.session_id() {
            return None;
        }
        let address = &inbound.address;
        let in_thread = inbound.has_parent() || address.topic.is_some();
        let chat = reset_type(self.key, in_thread, address.chat.is_shared());
        let now = epoch::millis(self.now);
        let policy = settings.resets.policy(chat, &address.channel, row.is_cli_session());
        policy.expiry(activity(row, self.header_time, now), now, zone)
    }

    /// Begins a key's first session. A row with no usable session id keeps whatever else was put in
    /// it, and its transcript.
    fn first_session(&self) -> OpenDecision {
        let mut row = self.row.cloned().unwrap_or_default();
        rollover::start_session(&mut row, &self.fresh_id, self.now);
        rollover::clear_counters(&mut row);
        let wants_fork =
            self.inbound.is_some_and(Inbound::has_parent) && row.forked_from_parent() != Some(true);
        if wants_fork {
            row.set_value("forkedFromParent", true);
        }
        let mut opening = OpenDecision { wants_fork, ..self.begun(Start::New, row) };
        if let Some(old) = self.row {
            opening.row.displace(old);
        }
        opening
    }

    fn roll_over(&self, old: &Row, reason: ResetReason) -> OpenDecision {
        let row = rollover::after_reset(old, self.key, &self.fresh_id, self.now);
        self.begun(Start::RolledOver(reason), row)
    }

    fn carry_on(&self, old: &Row, id: SessionId) -> OpenDecision {
        let mut row = old.clone();
        if row.session_started_at().is_none() {
            let start = activity(old, self.header_time, epoch::millis(self.now)).start;
            row.set_value("sessionStartedAt", start);
        }
        row.set_time("updatedAt", self.now);
        OpenDecision::new(Start::Continued, id, row)
    }

    fn begun(&self, start: Start, mut row: Row) -> OpenDecision {
        let thread = self.inbound.and_then(|inbound| inbound.address.thread_or_topic());
        let name = self.fresh_id.transcript_name(thread.as_deref());
        row.set_session_file(&name);
        OpenDecision {
            new_transcript: Some(name),
            ..OpenDecision::new(start, self.fresh_id.clone(), row)
        }
    }

    /// Updates where replies go, which only the person or group that a session is with can change.
    fn settle_address(&self, opening: &mut OpenDecision, settings: &SessionSettings) {
        let old = self.row.cloned().unwrap_or_default();
        if let Some(inbound) = self.inbound {
            let route = settings.route(inbound);
            let may_record = match (route.standing(&old), inbound.is_system_event()) {
                (SenderStatus::First | SenderStatus::Owner, false) => true,
                // An event that opens one peer's session must leave a note of whose it is.
                (SenderStatus::First, true) => {
                    !route.is_shared_by_all() && old.delivery().is_none()
                }
                (SenderStatus::Second, false) => {
                    opening.is_second_sender = true;
                    false
                }
                (SenderStatus::NoPeer, _) | (_, true) => false,
            };
            if may_record {
                return delivery::record(&mut opening.row, inbound);
            }
        }
        opening.row.copy_from(&old, &delivery::DELIVERY_FIELDS);
    }
}

/// The way that a turn's session started: new, continued or reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Start {
    /// The session is new, and replaces none that must be archived.
    New,
    /// The existing session continues.
    Continued,
    /// The previous session was reset. Store the new row, then archive the old transcript.
    RolledOver(ResetReason),
}

/// The result of [`OpenInput::open`]: the turn's session, and the row to store.
#[derive(Clone)]
pub struct OpenDecision {
    start: Start,
    session_id: SessionId,
    row: Row,
    new_transcript: Option<String>,
    text_after_trigger: Option<String>,
    is_second_sender: bool,
    wants_fork: bool,
}

impl OpenDecision {
    fn new(start: Start, session_id: SessionId, row: Row) -> Self {
        Self {
            start,
            session_id,
            row,
            new_transcript: None,
            text_after_trigger: None,
            is_second_sender: false,
            wants_fork: false,
        }
    }

    /// Returns whether the session is new, and if it replaces one, why.
    pub fn started(&self) -> Start {
        self.start
    }

    /// Returns the session that the turn belongs to.
    pub fn session_id(&self) -> &SessionId {
        &self.session_id
    }

    /// Returns the row to store.
    pub fn row(&self) -> &Row {
        &self.row
    }

    /// Consumes the decision and returns the row to store.
    pub fn into_row(self) -> Row {
        self.row
    }

    /// Returns the name of the transcript to create, or `None` if the session continues.
    pub fn new_transcript(&self) -> Option<&str> {
        self.new_transcript.as_deref()
    }

    /// Returns the text after a reset trigger, if the message began with one. That text opens the
    /// session, and may be empty.
    pub fn text_after_trigger(&self) -> Option<&str> {
        self.text_after_trigger.as_deref()
    }

    /// Returns whether the host should drop the system events that it has queued for the old
    /// session.
    pub fn discards_system_events(&self) -> bool {
        matches!(self.start, Start::RolledOver(_))
    }

    /// Returns whether the sender has joined a session that is someone else's too, and can draw on
    /// its history.
    pub fn is_second_sender(&self) -> bool {
        self.is_second_sender
    }

    /// Returns whether this is a new thread, which should fork from
    /// [`Route::parent`](crate::Route::parent).
    pub fn wants_fork(&self) -> bool {
        self.wants_fork
    }
}

impl std::fmt::Debug for OpenDecision {
    /// Leaves the message's text out, so that it cannot reach a log.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("OpenDecision")
            .field("start", &self.start)
            .field("row", &self.row)
            .finish_non_exhaustive()
    }
}

impl SessionSettings {
    /// Returns when the row's session will expire, judged by the chat that it was last used from.
    pub fn next_reset(
        &self,
        key: &SessionKey,
        row: &Row,
        now: SystemTime,
        zone: &dyn Zone,
    ) -> Option<NextReset> {
        let in_thread = row.id("lastThreadId").is_some() || row.forked_from_parent() == Some(true);
        let chat = reset_type(key, in_thread, row.chat_type().is_some_and(|chat| chat.is_shared()));
        let channel = row.filled("lastChannel").or(row.channel()).unwrap_or_default();
        let policy = self.resets.policy(chat, channel, row.is_cli_session());
        policy.next_reset(activity(row, None, epoch::millis(now)), zone)
    }
}

fn reset_type(key: &SessionKey, in_thread: bool, in_group: bool) -> ResetType {
    if in_thread || key.names_a_thread() {
        ResetType::Thread
    } else if in_group || key.names_a_group() {
        ResetType::Group
    } else {
        ResetType::Direct
    }
}

/// Returns the session's times, clamped to `now`. A time after `now` means that the clock has
/// stepped back, which is no reason to end a session.
fn activity(row: &Row, header_time: Option<SystemTime>, now: i64) -> Activity {
    let start = row.session_started_at().or(header_time).or(row.updated_at());
    let start = start.map_or(now, epoch::millis).min(now);
    Activity { start, last: row.millis("lastInteractionAt").unwrap_or(start).min(now) }
}
