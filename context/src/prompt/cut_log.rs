//! The cut log: lasting decisions to cut messages, stored as `custom` transcript entries.

use std::time::SystemTime;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use turnkeep_providers::Model;
use turnkeep_providers::internal::ServerCompaction;
use turnkeep_pruning::internal::CacheClock;
use turnkeep_pruning::{Edit, PruningSettings};
use turnkeep_transcript::{Branch, Draft, Entry, EntryId, EntryKind, Item};

use super::report::CutReason;
use super::request::Request;

const CUTS_TYPE: &str = "turnkeep.cuts";

/// A lasting decision about one message. It holds none of the message's text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Rule {
    Exclude,
    /// Left out for fallback models whose window is no larger than this.
    SetAside {
        window: u64,
    },
    ShedImages(CutReason),
    DropReasoning,
    /// A rule for content that one fallback model refused. No other model is bound by it.
    ForStandIn {
        model: String,
        rule: Box<Rule>,
    },
    Prune(Edit),
    RemoveOldMedia,
    /// A truncation made to fit one model. Another with a larger window is not bound by it, so a
    /// brief fallback does not cost the usual model its history.
    Truncate {
        reason: CutReason,
        max_chars: u64,
        model: String,
        window: u64,
    },
}

impl Rule {
    pub(super) fn reason(&self) -> CutReason {
        match *self {
            Self::Exclude => CutReason::Excluded,
            Self::SetAside { .. } => CutReason::SetAside,
            Self::DropReasoning => CutReason::RefusedHistory,
            Self::ForStandIn { ref rule, .. } => rule.reason(),
            Self::Prune(ref edit) if edit.clears() => CutReason::Cleared,
            Self::Prune(_) => CutReason::Trimmed,
            Self::RemoveOldMedia => CutReason::OldMedia,
            Self::ShedImages(reason) | Self::Truncate { reason, .. } => reason,
        }
    }
}

/// A rule and the entries that it applies to, as a record stores them.
#[derive(Serialize, Deserialize)]
struct Ruling {
    rule: Rule,
    entries: Vec<EntryId>,
}

/// The log of a session's permanent cuts, and of when each model's cache was last refreshed.
///
/// It is read from the session's `custom` entries, so the same cuts are made after a restart and
/// the stored messages never change.
///
/// The entries have the type `turnkeep.cuts`, and hold rules and entry ids but no message text:
///
/// ```json
/// {"cuts": [{"rule": {"prune": {"trim": {"maxChars": 4000, "headChars": 1500, "tailChars": 1500}}},
///            "entries": ["3f9a01c2", "77b0e41d"]}]}
/// ```
#[derive(Clone, Debug, Default)]
pub struct CutLog {
    rules: FxHashMap<EntryId, Vec<Rule>>,
    clock: CacheClock,
}

impl CutLog {
    /// Reads a session's cut log. Other branches share the provider's cache, but not the cuts.
    pub fn of(branch: &Branch) -> Self {
        let mut cut_log = Self::default();
        let mut elsewhere =
            custom_entries(branch.off_branch(), &[CacheClock::CUSTOM_TYPE]).peekable();
        for (entry, data) in custom_entries(branch.entries(), &[CacheClock::CUSTOM_TYPE, CUTS_TYPE])
        {
            let is_earlier = |(other, _): &(&Entry, Value)| other.timestamp() <= entry.timestamp();
            while let Some((_, touch)) = elsewhere.next_if(is_earlier) {
                cut_log.clock.read(&touch);
            }
            cut_log.read(entry.custom_type().unwrap_or_default(), &data);
        }
        elsewhere.for_each(|(_, touch)| cut_log.clock.read(&touch));
        cut_log
    }

    /// Reads entries that were appended to the live branch.
    pub(crate) fn read_entries(&mut self, entries: &[Entry]) {
        for (entry, data) in custom_entries(entries, &[CacheClock::CUSTOM_TYPE, CUTS_TYPE]) {
            self.read(entry.custom_type().unwrap_or_default(), &data);
        }
    }

    /// Reads the next `custom` entry of the live branch.
    ///
    /// Entries of other types, and rules that this version does not know, are passed over.
    pub fn read(&mut self, custom_type: &str, data: &Value) {
        if custom_type == CacheClock::CUSTOM_TYPE {
            self.clock.read(data);
        }
        if custom_type != CUTS_TYPE {
            return;
        }
        self.clock.read(&data["clock"]);
        let rulings = data["cuts"].as_array().into_iter().flatten();
        for Ruling { rule, entries } in rulings.filter_map(|each| Ruling::deserialize(each).ok()) {
            for entry in entries {
                let rules = self.rules.entry(entry).or_default();
                if !rules.contains(&rule) {
                    rules.push(rule.clone());
                }
            }
        }
    }

    /// Adds a record that has been appended.
    pub fn add(&mut self, record: &CutRecord) {
        self.read(record.custom_type, &record.data);
    }

    /// Returns whether the entry is excluded for every model.
    pub fn is_excluded(&self, entry_id: &EntryId) -> bool {
        self.rules_for(entry_id).contains(&Rule::Exclude)
    }

    /// Returns the record that repeats the cuts for entries to which a rewrite gave new ids.
    pub fn carry(&self, new_id: impl Fn(&EntryId) -> Option<EntryId>) -> Option<CutRecord> {
        let mut moved: Vec<_> =
            self.rules.iter().filter_map(|(old, rules)| Some((new_id(old)?, rules))).collect();
        moved.sort_by(|left, right| left.0.cmp(&right.0));
        let mut decisions = Decisions::default();
        for (entry_id, rules) in moved {
            for rule in rules {
                decisions.push(entry_id.clone(), rule.clone());
            }
        }
        decisions.into_record()
    }

    /// Returns whether a reply still goes out with its provider's own content.
    pub(crate) fn leaves_whole(&self, reply: &Item) -> bool {
        let rules = self.rules_of(reply);
        !rules.iter().any(|rule| matches!(rule, Rule::Exclude | Rule::DropReasoning))
    }

    /// Returns the rules of a message. Most histories have none, and then no key is made.
    pub(super) fn rules_of(&self, item: &Item) -> &[Rule] {
        match item.entry_id() {
            _ if self.rules.is_empty() => &[],
            Some(id) => self.rules_for(id),
            None => self.rules_for(&cut_log_key(item)),
        }
    }

    pub(super) fn rules_for(&self, key: &EntryId) -> &[Rule] {
        self.rules.get(key).map_or(&[], Vec::as_slice)
    }

    pub(super) fn refreshed_at(&self, model: &Model) -> Option<SystemTime> {
        self.clock.refreshed_at(model.provider(), model.id())
    }
}

fn custom_entries<'a>(
    entries: &'a [Entry],
    types: &'a [&str],
) -> impl Iterator<Item = (&'a Entry, Value)> {
    (entries.iter())
        .filter(|entry| entry.kind() == EntryKind::Custom)
        .filter(|entry| entry.custom_type().is_some_and(|name| types.contains(&name)))
        .filter_map(|entry| Some((entry, entry.data()?)))
}

/// Returns a message's key in the cut log: its entry id, or a content hash if an engine made it.
pub(super) fn cut_log_key(item: &Item) -> EntryId {
    let by_content = || EntryId::new(format!("#{:016x}", item.message().fingerprint()));
    item.entry_id().cloned().unwrap_or_else(by_content)
}

/// A `custom` entry to append to the transcript, and then to [add](CutLog::add) to the cut log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CutRecord {
    pub(super) custom_type: &'static str,
    pub(super) data: Value,
}

impl Ruling {
    fn withdrawing_summaries<'a>(items: impl Iterator<Item = &'a Item>) -> Self {
        let summaries = items.filter(|item| ServerCompaction::has_summary(item.message()));
        Self { rule: Rule::DropReasoning, entries: summaries.map(cut_log_key).collect() }
    }
}

impl CutRecord {
    /// Creates the record that excludes one entry from every later prompt.
    pub fn exclude(entry_id: EntryId) -> Self {
        let ruling = Ruling { rule: Rule::Exclude, entries: vec![entry_id] };
        Self { custom_type: CUTS_TYPE, data: json!({"cuts": [ruling]}) }
    }

    /// Creates the record that excludes one of `items`, and with it every summary that a provider has
    /// since made on its side.
    pub fn exclude_from(items: &[Item], entry_id: EntryId) -> Self {
        let later = items.iter().skip_while(|item| item.entry_id() != Some(&entry_id));
        let withdrawn = Ruling::withdrawing_summaries(later);
        if withdrawn.entries.is_empty() {
            return Self::exclude(entry_id);
        }
        let excluded = Ruling { rule: Rule::Exclude, entries: vec![entry_id] };
        Self { custom_type: CUTS_TYPE, data: json!({"cuts": [excluded, withdrawn]}) }
    }

    /// Creates the record that withdraws the summaries that providers have put in `items`, because what
    /// they were made from has changed.
    pub fn withdraw_summaries<'a>(items: impl Iterator<Item = &'a Item>) -> Self {
        Self {
            custom_type: CUTS_TYPE,
            data: json!({"cuts": [Ruling::withdrawing_summaries(items)]}),
        }
    }

    /// Creates the record that a turn without a compaction refreshed the provider's cache, or
    /// returns `None` where nothing is pruned by that clock.
    pub fn cache_touch(
        request: &Request,
        settings: &PruningSettings,
        now: SystemTime,
    ) -> Option<Self> {
        request.is_pruned_by_ttl(settings).then(|| Self {
            custom_type: CacheClock::CUSTOM_TYPE,
            data: clock_data(request.model(), now),
        })
    }

    /// Returns whether an entry is the record of an exclusion, which holds on every branch.
    pub fn is_exclusion(entry: &Entry) -> bool {
        let data =
            (entry.custom_type() == Some(CUTS_TYPE)).then(|| entry.data::<Value>()).flatten();
        data.is_some_and(|data| {
            let rulings = data["cuts"].as_array().into_iter().flatten();
            rulings
                .filter_map(|each| Ruling::deserialize(each).ok())
                .any(|each| each.rule == Rule::Exclude)
        })
    }

    /// Creates the record that repeats the exclusions in `entries`, if there are any.
    pub fn repeat_exclusions(entries: &[Entry]) -> Option<Self> {
        let mut cut_log = CutLog::default();
        cut_log.read_entries(entries);
        for rules in cut_log.rules.values_mut() {
            rules.retain(|rule| matches!(rule, Rule::Exclude | Rule::DropReasoning));
        }
        cut_log.carry(|id| Some(id.clone()))
    }

    /// Returns the entry to append.
    pub fn to_draft(&self) -> Draft {
        Draft::custom(self.custom_type, self.data.clone())
    }
}

/// The rules that one call has decided on, which become one record.
#[derive(Default)]
pub(super) struct Decisions {
    rulings: Vec<Ruling>,
    clock: Option<Value>,
    /// The place in the history of the oldest message that was cut.
    pub(super) first_position: Option<usize>,
}

impl Decisions {
    pub(super) fn push(&mut self, key: EntryId, rule: Rule) {
        match self.rulings.last_mut() {
            Some(last) if last.rule == rule => last.entries.push(key),
            _ => self.rulings.push(Ruling { rule, entries: vec![key] }),
        }
    }

    pub(super) fn restart_clock(&mut self, model: &Model, now: SystemTime) {
        self.clock = Some(clock_data(model, now));
    }

    pub(super) fn into_record(self) -> Option<CutRecord> {
        if self.rulings.is_empty() {
            return None;
        }
        let mut data = json!({"cuts": self.rulings});
        if let Some(clock) = self.clock {
            data["clock"] = clock;
        }
        Some(CutRecord { custom_type: CUTS_TYPE, data })
    }
}

fn clock_data(model: &Model, now: SystemTime) -> Value {
    CacheClock::entry_data(model.provider(), model.id(), now)
}
