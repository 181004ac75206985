//! Names every item that the README, the manual and the examples show, by its path in `turnkeep`.
//!
//! These names are promised to users, so this file stops compiling when one is moved, renamed or
//! made private. Nothing in it runs. It also names the types that the documents only call methods
//! on. When a document shows a new name, add it here.
#![expect(dead_code, unused_imports, reason = "the items are named and not used")]
#![expect(clippy::let_underscore_future, reason = "no call is made, so no future is lost")]

/// Names methods and associated constants. A generic method cannot be named without its types, so
/// it is written as a call.
macro_rules! methods {
    ($owner:ty: $($name:ident)+) => {
        $(let _ = <$owner>::$name;)+
    };
}

/// Names the variants of an enum, whatever fields they have.
macro_rules! variants {
    ($owner:ident: $($name:ident)+) => {
        use $owner::{$($name as _),+};
    };
}

/// Stands in for an argument of any type.
fn any<T>() -> T {
    unreachable!()
}

mod root {
    use turnkeep::{
        AgentId, Api, Block, CompactionReason, CompactionReport, Config, Diagnosis, Draft,
        Durability, EntryId, Error, Extractive, Failure, Files, Flush, FlushOutcome, Inbound,
        ManualClock, Memory, Message, Model, Prompt, Reader, Request, ResetReason, Role, Row,
        SessionKey, Sessions, SessionsBuilder, SilentFilter, Start, Status, Step, StopReason,
        Summarizer, SummaryError, SummaryReply, SummaryRequest, Tool, ToolCall, Turn, TurnReport,
        Usage, deliverable,
    };

    use crate::any;

    variants!(Api: AnthropicMessages BedrockConverse Gemini OpenAiChat OpenAiResponses);
    variants!(Diagnosis: Overflow Permanent RefusedHistory RefusedImage Timeout
        TooManyBytes Transient);
    variants!(Durability: Power Process);
    variants!(Error: Compaction NoSession Provider Storage);
    variants!(FlushOutcome: Done Failed);
    variants!(ResetReason: Idle);
    variants!(Role: Assistant ToolResult User);
    variants!(Start: RolledOver);
    variants!(Step: Flush Send);
    variants!(StopReason: Aborted Length Stop);
    variants!(SummaryError: Cancelled Overflow Timeout);

    fn methods() {
        methods!(AgentId: new);
        methods!(Api: as_str);
        methods!(Block: part tool_call);
        let _ = Block::text("");
        methods!(CompactionReport: reason tokens_after tokens_before);
        methods!(Config: compaction default parse session with_compaction with_engines with_env
            with_maintenance with_pruning with_session);
        let _ = Config::load("");
        let _ = Config::open_files(any(), "");
        let _ = EntryId::new("");
        methods!(Error: is_busy is_context_overflow is_retryable);
        methods!(Failure: timeout with_status);
        let _ = Failure::new("");
        methods!(Files: with_store_template);
        let _ = Files::open("");
        methods!(Flush: append directive prompt);
        methods!(Inbound: with_agent with_authorized with_heartbeat with_parent with_resume
            with_system_event);
        let _ = Inbound::direct("", "");
        let _ = Inbound::with_text(any(), "");
        let _ = Inbound::without_peer("");
        methods!(ManualClock: advance new set);
        methods!(Memory: new);
        methods!(Message: api blocks is_error is_mirror model provider role role_name str_field
            text tool_call_id tool_calls tool_name with_model with_stop_reason with_usage
            without_field);
        let _ = Message::assistant("");
        let _ = Message::assistant_blocks([]);
        let _ = Message::tool_error(any(), any(), "");
        let _ = Message::tool_result(any(), any(), "");
        let _ = Message::user("");
        methods!(Model: window with_images with_max_output_tokens
            with_max_request_bytes with_reasoning);
        let _ = Model::new(any(), "", any());
        let _ = Model::with_provider(any(), "");
        methods!(Prompt: for_summary max_output_tokens messages model report system);
        methods!(Reader: entry page_before search tail);
        methods!(Request: model new with_max_output_tokens with_pruning_eligible with_stand_in);
        let _ = Request::with_one_off_messages(any(), []);
        let _ = Request::with_system(any(), "");
        let _ = Request::with_tools(any(), []);
        methods!(Row: aborted_last_run auth_profile_override auth_profile_override_source
            cache_read cache_write channel chat_type compaction_count delivery display_name
            elevated_level forked_from_parent group_channel group_id input_tokens label
            last_interaction_at memory_flush_at memory_flush_compaction_count model
            model_override model_override_source model_provider output_tokens parent_session_key
            provider_override reasoning_level send_policy session_file session_id
            session_started_at space spawned_by subject system_sent thinking_level total_tokens
            total_tokens_fresh updated_at verbose_level window checkpoints
            clear_auth_profile_override clear_model_override set_auth_profile_override
            set_display_name set_elevated_level set_group_channel set_label set_model_override
            set_reasoning_level set_send_policy set_space set_thinking_level set_verbose_level);
        let _ = Row::get::<String>(any(), any());
        let _ = Row::set(any(), any(), "");
        methods!(SessionKey: acp cron cron_run hook new subagent);
        methods!(Sessions: begin begin_cron_run begin_key branch_checkpoint compact end_subagent
            engine_tools engines find reader reset restore_checkpoint route row set_spared
            skills_prompt status);
        let _ = Sessions::builder(any::<Memory>());
        let _ = Sessions::update_row(any(), any(), |_| Ok(()));
        methods!(SessionsBuilder: build cache_bytes classifier config durability);
        let _ = SessionsBuilder::clock(any(), any::<ManualClock>());
        let _ = SessionsBuilder::on_notice(any(), |_, _| {});
        let _ = SessionsBuilder::summarizer(any(), Extractive);
        let _ = SessionsBuilder::zone(any(), turnkeep::session_store::FixedOffset::UTC);
        methods!(SilentFilter: finish new push);
        methods!(Status: compaction_count context_tokens row window);
        let _ = SummaryError::failed("");
        let _ = SummaryError::from(any::<Failure>());
        let _ = SummaryReply::new("");
        let _ = SummaryReply::from(any::<&Message>());
        methods!(SummaryRequest: max_output_tokens model system user);
        methods!(Tool: name);
        let _ = Tool::new("", "", any());
        methods!(ToolCall: arguments id name);
        methods!(Turn: abort append append_entry assembly branch compact compactions exclude
            finish pin pins prepare progress_handle reader recover report_flush spawn
            standing_rules started text_after_trigger unpin);
        let _ = Turn::append_once(any(), "", any());
        Turn::set_workspace_instructions(any(), "");
        let _ = Turn::update_row(any(), |_| Ok(()));
        Turn::update_runtime(any(), |runtime| runtime);
        methods!(TurnReport: compactions context_tokens key setbacks transcript);
        methods!(Usage: new with_cache_read);
        methods!(CompactionReason: as_str);
    }
}

mod compaction {
    use turnkeep::compaction::{
        Brief, Budget, CompactionSettings, Error, FlushDirective, Governor, MessageView, Plan,
        SummaryJob,
    };

    use crate::any;

    variants!(Error: CompactionFailure ContextOverflow PinTooLarge);

    fn methods() {
        methods!(Brief: new with_previous);
        methods!(Budget: new threshold window);
        methods!(CompactionSettings: default with_enabled with_extractive_fallback
            with_identifier_policy with_keep_recent_tokens with_max_active_transcript_bytes
            with_max_history_share with_memory_flush with_mid_turn_precheck with_mode
            with_notify_user with_quality_guard with_quality_retries with_recent_turns_preserve
            with_reserve_tokens with_reserve_tokens_floor with_timeout
            with_truncate_after_compaction);
        let _ = CompactionSettings::with_custom_instructions(any(), "");
        let _ = CompactionSettings::with_model(any(), "");
        let _ = CompactionSettings::with_post_compaction_sections(any(), [""]);
        let _ = CompactionSettings::with_provider(any(), "");
        methods!(FlushDirective: path);
        methods!(Governor: decide new);
        methods!(Plan<turnkeep::Message>: job new);
        methods!(SummaryJob: answer requests);
    }
}

mod context {
    use turnkeep::context::{
        AssembleCall, Assembly, Classifier, CompactCall, CompactOutcome, CompactionHook,
        CompactionProvider, ContextEngine, ContextProjection, Cut, CutReason, EngineFuture,
        EngineHealth, EngineHost, EngineInfo, EngineMaintenance, EngineSession, EngineSettings,
        Engines, ImageResizer, IngestCall, PrefixChange, PromptAuthority, PromptReport, PromptSize,
        Repair, Search,
    };

    use crate::any;

    variants!(CompactOutcome: Failed);
    variants!(CutReason: SetAside);
    variants!(EngineMaintenance: Background);
    variants!(PrefixChange: Compaction Cut History Model OneOffMessages
        Repair SystemPrompt Tools Unrecorded);
    variants!(PromptAuthority: PreassemblyMayOverflow);

    fn methods() {
        methods!(AssembleCall: host into_items memory_addition session);
        methods!(Assembly: estimated_tokens new with_projection);
        let _ = Assembly::with_system_prompt_addition(any(), "");
        methods!(CompactCall: delegate host session);
        methods!(dyn ContextEngine: after_turn assemble bootstrap call_tool compact dispose info
            ingest ingest_batch maintain on_subagent_ended prepare_subagent_spawn);
        methods!(ContextProjection: is_due thread_bootstrap);
        methods!(Cut: entry_id reason removed_chars);
        methods!(EngineHealth: active);
        methods!(dyn EngineHost: append_custom branch budget commit_compaction compact_built_in
            estimator items read_past rewrite summarizer);
        methods!(EngineInfo: with_owns_compaction with_requirement
            with_takes_automatic_compaction);
        let _ = EngineInfo::new("", "");
        methods!(EngineSession: id runtime);
        methods!(EngineSettings: default with_runtime);
        let _ = EngineSettings::with_agent_dir(any(), "");
        let _ = EngineSettings::with_slot(any(), "");
        let _ = EngineSettings::with_workspace_dir(any(), "");
        methods!(Engines: health select uninstall);
        let _ = Engines::register(any(), any(), any(), |_| any());
        methods!(IngestCall: host item session);
        methods!(PromptReport: cuts prefix_change repairs size);
        methods!(PromptSize: context);
        methods!(Repair: entry_id kind);
    }
}

mod pruning {
    use turnkeep::Message;
    use turnkeep::pruning::{
        Change, ContextSize, Edit, Estimator, MessageView, Part, Pass, PruningMode,
        PruningSettings, Replacement, ResultLimits, Role, Tokenizer, old_media_end,
    };

    use crate::any;

    variants!(Part: Text);
    variants!(PruningMode: AllModels);
    variants!(Replacement: Parts Whole);

    fn methods(tokenizer: impl Tokenizer + 'static) {
        methods!(Change: edit index);
        methods!(ContextSize: total);
        let _ = Edit::replacement(any(), any::<&Message>());
        methods!(Estimator: cl100k for_model o200k);
        let _ = Estimator::exact(tokenizer);
        let _ = (
            <Message as MessageView>::parts,
            <Message as MessageView>::role,
            <Message as MessageView>::tool_call_id,
        );
        methods!(Pass: new with_clock);
        let _ = Pass::plan(any(), any::<&[Message]>());
        methods!(PruningSettings: default with_drop_thinking with_hard_clear
            with_hard_clear_ratio with_images_held_until_cold with_keep_last_assistants
            with_min_prunable_tool_chars with_mode with_pressure_ratio with_soft_trim_head_chars
            with_soft_trim_max_chars with_soft_trim_ratio with_soft_trim_tail_chars
            with_tool_result_max_chars with_ttl);
        let _ = PruningSettings::with_allowed_tools(any(), [""]);
        let _ = PruningSettings::with_denied_tools(any(), [""]);
        let _ = PruningSettings::with_placeholder(any(), "");
        methods!(ResultLimits: cap_edits new);
        let _ = ResultLimits::plan_overflow(any(), any(), any(), |_: &Message| 0);
        let _ = ResultLimits::plan_tool_loop(any(), any::<&[Message]>());
        let _ = ResultLimits::plan_total(any(), any::<&[Message]>());
    }
}

mod session_store {
    use turnkeep::session_store::{
        CronSettings, DmScope, FixedOffset, LockSettings, MaintenanceSettings, ResetReason,
        ResetRule, SessionSettings,
    };

    variants!(DmScope: PerChannelPeer PerPeer);
    variants!(ResetReason: Idle);

    fn methods() {
        methods!(CronSettings: run_log_excess);
        methods!(FixedOffset: UTC);
        methods!(LockSettings: acquire_timeout max_hold stale_after);
        methods!(MaintenanceSettings: default with_max_entries);
        methods!(ResetRule: never);
        methods!(SessionSettings: default with_dm_scope with_reset);
    }
}

mod storage {
    use turnkeep::storage::{
        Append, Backend, CopyReport, Error, Hold, Layout, Lease, LockSettings, Maintenance,
        MaintenanceReport, Position, Progress, RowVersion, SwapRows, check_log_name, copy,
    };

    use crate::any;

    variants!(Error: Busy Conflict DamagedStore LeaseLost Refused Unavailable);

    fn methods<H: Hold>() {
        methods!(Append: with_durability);
        methods!(dyn Backend: append layout lease list lock_log release swap_rows sync);
        methods!(CopyReport: bytes);
        let _ = Layout::new("");
        let _ = Lease::hold::<H>(any());
        let _ = Lease::new(any(), any(), any::<H>());
        methods!(Maintenance: delete_agent erase with_dry_run);
        methods!(MaintenanceReport: setbacks);
        methods!(Progress: signal);
        methods!(SwapRows: with_durability);
    }
}

mod transcript {
    use turnkeep::transcript::{
        Branch, Entry, EntryKind, Index, Item, MessageView, Page, PageCursor, Part, Scan,
        bare_successor, find_entry, find_header, fork, fork_through, last_usage, migrate, outline,
        page_before, repair, restore_header, successor, tail, walk,
    };

    use crate::any;

    variants!(EntryKind: Compaction);
    variants!(Part: Text ToolCall);

    fn methods() {
        methods!(Branch: items repaired resume rewrite);
        let _ = Branch::stage(any(), [], any(), any());
        methods!(Entry: item kind message timestamp);
        methods!(Item: entry_id message);
        methods!(Page: items older);
        let _ = Scan::run_with(walk(), any(), drop);
    }
}

#[cfg(feature = "wire")]
mod wire {
    use turnkeep::context::{Body, ReplyError};
    use turnkeep::{Model, Prompt};

    use crate::any;

    fn methods() {
        methods!(Body: with_cache with_system_breakpoint);
        let _ = Body::with_field(any(), "", "");
        methods!(Model: read_reply);
        methods!(Prompt: body history);
    }
}

/// The names that the documents first showed in 0.2.
mod since_0_2 {
    use turnkeep::compaction::{Fitted, Fitter};
    use turnkeep::context::{ContextEngine, EngineSettings};
    use turnkeep::providers::Quirk;
    use turnkeep::pruning::{MessageView, PruningMode};
    use turnkeep::*;

    use crate::any;

    variants!(PruningMode: Cost);
    variants!(StopReason: Error Paused ToolUse);

    fn methods() {
        let _ = Block::media("", any());
        methods!(Config: openclaw);
        methods!(dyn ContextEngine: erase);
        methods!(EngineSettings: with_recall_tools);
        methods!(Export: next_chunk);
        methods!(Failure: with_header);
        let _ = Failure::transport("");
        methods!(Fitted: first_kept replacements summary);
        methods!(Fitter: new with_previous with_pruning);
        let _ = Fitter::fit(any(), any::<&[Message]>(), |request| Ok(request.extract()));
        let _ = Inbound::group("", "").with_account("").with_thread("");
        methods!(Listing: older rows);
        methods!(Message: has_signed_calls stop_reason with_sender);
        let _ = Message::user_blocks([]);
        methods!(Model: with_quirk);
        methods!(Prompt: for_cached_summary summary_reply);
        methods!(Reader: alternatives branch_tail export with_earlier_sessions);
        methods!(Request: tool_for tools);
        methods!(Row: text);
        let _ = Row::set_lasting(any(), "", "");
        methods!(Sessions: clean_up delete_agent erase erase_person list list_threads plan_erase purge);
        methods!(SessionsBuilder: estimator);
        methods!(Status: lifetime_usage lifetime_usage_by_model usage usage_by_model);
        let _ = |inbound: Inbound| inbound.with_message_id("1");
        methods!(Subagent: forked isolated);
        let _ = SummaryReply::with_model(any(), "");
        methods!(SummaryRequest: session_key);
        methods!(Tool: provider);
        methods!(Turn: key retry_delay rewind rewrite run_engine_tool switch_to take_background);
        let _ = Turn::append_all(any(), []);
        methods!(TurnReport: damage miscount take_background);
        methods!(Usage: cost input reasoning total);
    }

    #[cfg(feature = "wire")]
    fn wire() {
        use turnkeep::providers::{Body, Conversation};

        variants!(Delta: Text);
        let _ = citations;
        methods!(Body: with_stream);
        methods!(Conversation: into_messages system tools);
        methods!(Model: read_request reply_stream);
        methods!(Prompt: headers);
        methods!(Reader: export_for);
        methods!(ReplyStream: cancel finish push);
    }

    #[cfg(feature = "sqlite")]
    fn sqlite() {
        let _ = Sqlite::open("");
    }
}

#[cfg(feature = "postgres")]
mod postgres {
    use turnkeep::Postgres;
    use turnkeep::storage::PostgresSettings;

    fn methods() {
        methods!(Postgres: connect connect_with is_url);
        methods!(PostgresSettings: default with_lease_ttl with_pool_size with_timeout);
    }
}

#[cfg(feature = "conformance")]
mod conformance {
    use turnkeep::storage::{ConformanceReport, check_conformance};

    fn methods() {
        methods!(ConformanceReport: is_ok);
    }
}
