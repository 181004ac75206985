//! The modules of the public API, each an explicit list of what it takes from another crate.
//!
//! A name is here if the manual shows it, or if a signature that the manual shows leads to it.

/// When to compact, where to cut, and the requests for a summary.
///
/// A runtime with its own message type can use a [`Fitter`](compaction::Fitter) without the rest.
pub mod compaction {
    pub use turnkeep_compaction::{
        Brief, Budget, CompactionMode, CompactionReason, CompactionSettings, Decision, EngineRole,
        Error, Fitted, Fitter, Flaw, FlushDirective, FlushSettings, FlushState, Governor,
        IdentifierPolicy, Load, MessageView, Narrative, Notice, Order, Part, PinChange, Plan,
        PreservedText, Role, Sizes, Slot, StopReason, Summary, SummaryCache, SummaryError,
        SummaryJob, SummaryReply, SummaryRequest, Usage,
    };
}

/// What the model sees: prompts and their reports, context engines, compaction hooks, and search.
pub mod context {
    pub use turnkeep_compaction::{
        AuthorFuture, Authored, CompactOptions, CompactTarget, CompactionHook, CompactionProvider,
        CompactionReport, HookFuture, HookVerdict, NewCompaction, PendingCompaction,
        ProviderFuture, SessionTarget, Summarizer, SummaryAuthor, SummaryFuture, SummarySource,
        SummarySpan,
    };
    pub use turnkeep_context::{
        AfterTurnCall, AssembleCall, Assembly, Bootstrapped, Capability, CompactCall,
        CompactOutcome, ContextEngine, ContextMode, ContextProjection, CustomEntry, Cut, CutReason,
        EndedSubagent, EngineError, EngineErrorKind, EngineFuture, EngineHealth, EngineHost,
        EngineInfo, EngineMaintenance, EngineSession, EngineSettings, Engines, EraseCall,
        FactoryContext, HostOperation, HostRequirement, IngestBatchCall, IngestCall, LegacyEngine,
        Maintained, MemoryQuery, Miscount, NO_REPLY, PastBatch, PastCursor, PrefixChange,
        PreparedSpawn, Prompt, PromptAuthority, PromptReport, PromptSize, Quarantine, RecallEngine,
        Replacements, Request, RuntimeMode, RuntimeReason, RuntimeSettings, SelectionSource,
        SessionCall, SubagentEnd, SubagentSpawn, Tool, ToolInvocation, ToolReply,
    };
    #[cfg(feature = "wire")]
    pub use turnkeep_providers::{Body, CacheMarks, ReplyError};
    pub use turnkeep_providers::{
        Classifier, ImageResizer, Overflow, Repair, RepairKind, ResizeRequest,
    };
    pub use turnkeep_transcript::{Search, SearchHit};
}

/// Models, their wire formats, the repairs that a history needs for them, and their errors.
pub mod providers {
    pub use turnkeep_providers::{
        Api, Classifier, Diagnosis, Failure, ImageResizer, Model, Overflow, Quirk, Repair,
        RepairKind, ResizeRequest, Tool, UnknownApi,
    };
    #[cfg(feature = "wire")]
    pub use turnkeep_providers::{
        Body, CacheMarks, Citation, Conversation, Delta, ImportError, ReplyError, ReplyStream,
        citations,
    };
}

/// Token estimates, and the pruning of tool results and old images.
///
/// A runtime with its own message type can run a [`Pass`](pruning::Pass) without the rest.
pub mod pruning {
    pub use turnkeep_pruning::{
        Change, ContextSize, Edit, Estimator, MessageView, Part, Pass, PruningMode,
        PruningSettings, Replacement, ResultLimits, Role, StopReason, Tokenizer, Usage,
        old_media_end,
    };
}

/// The settings of routing, resets, locks and maintenance, and the values in a session's row.
pub mod session_store {
    pub use turnkeep_session_store::{
        AgentId, ArchiveReason, ChatType, Checkpoint, CheckpointReason, CheckpointSide,
        CronSettings, Delivery, DiskUsage, DmScope, Error, FileReason, FileRemoval, FixedOffset,
        FlushOutcome, Inbound, LockSettings, MaintenanceMode, MaintenancePlan, MaintenanceSettings,
        NextReset, OverrideSource, Pass, ResetReason, ResetRule, ResetType, Row, RowReason,
        RowRemoval, SendPolicy, SessionId, SessionKey, SessionKind, SessionSettings, Start, Zone,
        archive_name,
    };
}

/// The [`Backend`](storage::Backend) trait with its requests, storage errors, and copying a store.
pub mod storage {
    #[cfg(feature = "sqlite")]
    pub use turnkeep_storage::Sqlite;
    pub use turnkeep_storage::{
        Append, Backend, Chunk, CopyReport, Durability, Error, Files, Forget, Hold, Layout, Lease,
        LeaseRequest, ListFolder, Locate, LockLog, LockSettings, LogInfo, LogPage, Maintenance,
        MaintenanceReport, Memory, Pending, Position, Progress, ReadLog, ReadRows, Remove, Rename,
        RowChange, RowPage, RowVersion, Salvage, Span, StoredRow, SwapRows, check_log_name, copy,
    };
    #[cfg(feature = "conformance")]
    pub use turnkeep_storage::{ConformanceReport, check_conformance};
    #[cfg(feature = "postgres")]
    pub use turnkeep_storage::{Postgres, PostgresSettings};
}

/// The transcript format: entries, the live branch, and the scans that read or copy a log.
pub mod transcript {
    pub use turnkeep_transcript::{
        Batch, Block, Branch, CommitStatus, Copied, Damage, DamageKind, Draft, Entry, EntryId,
        EntryKind, Error, Header, Index, Item, MediaSource, Message, MessageView, ModelRef,
        Outline, OutlineBranch, OutlineCompaction, Page, PageCursor, Part, Repaired, Rewrite, Role,
        Scan, ScanStep, Sender, StopReason, TailLimits, ToolCall, Usage, bare_successor,
        find_entry, find_header, fork, fork_through, last_usage, migrate, outline, page_before,
        repair, restore_header, successor, tail, walk,
    };
}
