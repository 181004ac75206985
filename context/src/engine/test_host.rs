//! A host for tests, over real transcript bytes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use turnkeep_compaction::internal::{CompactionTask, Compactor, Summarized};
use turnkeep_compaction::{
    Budget, CompactOptions, CompactionReport, CompactionSettings, NewCompaction, SessionTarget,
    Summarizer, SummaryCache, SummaryReply, SummaryRequest,
};
use turnkeep_providers::{Api, Model};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{
    Branch, CommitStatus, Draft, Entry, EntryId, Header, Item, Message, successor, walk,
};

use super::*;
use crate::prompt::Request;

const ITEMS_IN_A_BATCH: usize = 50;

pub(crate) struct TestHost {
    /// The conversation's transcripts. The last is the live one.
    pub(crate) files: Vec<Vec<u8>>,
    pub(crate) summarizer: Arc<dyn Summarizer>,
    pub(crate) makes_successors: bool,
    /// By file and its length.
    parsed: HashMap<(usize, usize), Vec<Item>>,
    branch: Branch,
    estimator: Estimator,
    window: u64,
    now: SystemTime,
}

impl TestHost {
    pub(crate) fn new(window: u64) -> Self {
        let summarizer = |_: SummaryRequest| async { Ok(SummaryReply::new("They talked.")) };
        Self {
            files: vec![Vec::new()],
            summarizer: Arc::new(summarizer),
            makes_successors: false,
            parsed: HashMap::new(),
            branch: Branch::empty(),
            estimator: Estimator::o200k(),
            window,
            now: UNIX_EPOCH + Duration::from_secs(1_800_000_000),
        }
    }

    pub(crate) fn request(&self) -> Request {
        Request::new(Model::new(Api::OpenAiChat, "small", self.window))
    }

    pub(crate) fn say(&mut self, message: Message) -> Item {
        let id = self.append(Draft::message(message));
        self.branch.entries().last().filter(|entry| *entry.id() == id).unwrap().item().unwrap()
    }

    pub(crate) fn append(&mut self, draft: Draft) -> EntryId {
        self.now += Duration::from_secs(1);
        let batch = self.branch.stage([draft], self.now, &self.header()).unwrap();
        let id = batch.ids()[0].clone();
        self.files.last_mut().unwrap().extend_from_slice(batch.bytes());
        if self.branch.commit(batch) == CommitStatus::NeedsResume {
            self.resume();
        }
        id
    }

    fn header(&self) -> Header {
        Header::new(&format!("session-{}", self.files.len()), "/", self.now)
    }

    fn live_file(&self) -> &[u8] {
        self.files.last().unwrap()
    }

    fn resume(&mut self) {
        self.branch = Branch::resume().run(self.live_file()).unwrap();
    }

    fn commit(&mut self, draft: Draft) -> CompactionReport {
        self.append(draft);
        if self.makes_successors {
            let mut copy = Vec::new();
            successor(self.header())
                .run_with(self.live_file(), |bytes| copy.extend(bytes))
                .unwrap();
            self.files.push(copy);
        }
        self.resume();
        CompactionReport::new(0)
    }
}

impl EngineHost for TestHost {
    fn branch(&self) -> &Branch {
        &self.branch
    }

    fn successor(&self) -> Option<SessionTarget> {
        (self.files.len() > 1).then(|| SessionTarget::new((self.files.len() - 1).to_string()))
    }

    fn estimator(&self) -> &Estimator {
        &self.estimator
    }

    fn budget(&self) -> Option<Budget> {
        Budget::new(self.window, &CompactionSettings::default()).ok()
    }

    fn summarizer(&self) -> Option<Arc<dyn Summarizer>> {
        Some(Arc::clone(&self.summarizer))
    }

    fn append_custom(&mut self, entry: CustomEntry) -> EngineFuture<'_, EntryId> {
        Box::pin(async { Ok(self.append(entry.into_draft())) })
    }

    fn compact_built_in(&mut self, options: CompactOptions) -> EngineFuture<'_, CompactOutcome> {
        Box::pin(async move {
            let compactor = Compactor {
                settings: CompactionSettings::default(),
                estimator: self.estimator.clone(),
                summarizer: Some(Arc::clone(&self.summarizer)),
                providers: [].into(),
                hook: None,
            };
            let task = CompactionTask {
                branch: self.branch.clone(),
                shown: self.branch.items().to_vec(),
                options,
                tokens_before: None,
                workspace_instructions: String::new(),
                model_output_limit: None,
                cached_prefix: None,
            };
            let mut cache = SummaryCache::default();
            let compacted = compactor.run(task, &mut cache, std::future::pending()).await;
            let Summarized::Done(done) = compacted.map_err(EngineError::summarizer)? else {
                return Ok(CompactOutcome::Skipped("nothing to compact".into()));
            };
            Ok(self.commit(done.draft(&self.branch).map_err(EngineError::host)?).into())
        })
    }

    fn commit_compaction(
        &mut self,
        compaction: NewCompaction,
    ) -> EngineFuture<'_, CompactionReport> {
        Box::pin(async {
            Ok(self.commit(compaction.into_draft(&self.branch, 0).map_err(EngineError::host)?))
        })
    }

    fn rewrite(&mut self, replacements: Replacements) -> EngineFuture<'_, Maintained> {
        Box::pin(async {
            let rewrite = replacements.rewrite(&self.branch, self.now).run(self.live_file());
            let rewrite = rewrite.map_err(EngineError::host)?;
            self.files.last_mut().unwrap().extend_from_slice(rewrite.bytes());
            self.resume();
            Ok(Maintained::rewritten(rewrite.rewritten_entries() as u64, rewrite.bytes_freed()))
        })
    }

    fn read_past(&mut self, cursor: PastCursor) -> EngineFuture<'_, PastBatch> {
        let (file, start) = ((cursor.position() >> 32) as usize, cursor.position() as u32 as usize);
        let bytes = &self.files[file];
        let items = self.parsed.entry((file, bytes.len())).or_insert_with(|| {
            let mut items = Vec::new();
            let collect =
                |entries: Vec<Entry>| items.extend(entries.iter().filter_map(Entry::item));
            walk().run_with(bytes, collect).unwrap();
            items
        });
        let end = items.len().min(start + ITEMS_IN_A_BATCH);
        let (file, offset) = if end < items.len() { (file, end) } else { (file + 1, 0) };
        let next =
            (file < self.files.len()).then(|| PastCursor::new((file as u64) << 32 | offset as u64));
        Box::pin(async move { Ok(PastBatch::new(items[start..end].to_vec(), next)) })
    }
}
