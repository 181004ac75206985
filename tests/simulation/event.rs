//! What must really happen in a run, if its passing is to mean anything.

use std::collections::BTreeMap;
use std::fmt;

macro_rules! events {
    ($($name:ident)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Event { $($name),+ }

        const ALL: &[Event] = &[$(Event::$name),+];
    };
}

events! {
    // Conversations
    SharedSession KeysCollided Expired ResetByTrigger ResetByHost Heartbeat
    ThreadForked SubagentForked SubagentIsolated CheckpointRestored CheckpointBranched
    RowAnnotated RowRetired FileCleanedUp Erased ForkErased PinOutlivedReset
    Rewound SwitchedBack Purged PurgedFromSummary
    // The default settings
    HookRun CronRun AutomatedRowsCapped AutomatedRowsExpired ChatKeptForMonths ArchiveKeptForMonths
    // Turns
    ToolLoop HugeResult ImageSent Steered CallLeftOpen TurnAborted TurnFinished
    Pinned Unpinned Excluded Rewritten AppendRepeated FlushRun FlushDeclined Recalled
    // Prompts
    SentToAnthropic SentToChat SentToResponses SentToGemini SentToConverse ModelSwitched
    HistoryRepaired ResultPruned ResultTruncated PrefixHeld PrefixHeldAcrossHosts PrefixMoved
    // Compaction
    ManualCompaction ThresholdCompaction OverflowCompaction DefaultModeCompaction
    SafeguardCompaction SmallestWindowCompaction PinCarried Successor CompactionFailed
    FoundOutOfView SummaryStoredAhead BackgroundRaced
    // Faults
    StorageFailed WriteLandedButFailed FutureDropped TurnDropped WentOnAfterDrop
    SummarizerFailed SummarizerMisbehaved EngineFailed EnginePanicked EngineQuarantined
    ProviderRefused Recovered ClockForward ClockBack Restart Race RaceOnOneKey RaceOfPasses
}

/// How often each event has happened.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally(BTreeMap<Event, u64>);

impl Tally {
    pub(crate) fn add(&mut self, event: Event) {
        *self.0.entry(event).or_default() += 1;
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (event, count) in &other.0 {
            *self.0.entry(*event).or_default() += count;
        }
    }

    pub(crate) fn missing(&self) -> Vec<Event> {
        ALL.iter().copied().filter(|event| !self.0.contains_key(event)).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(event, count)| writeln!(formatter, "{count:>9} {event:?}"))
    }
}
