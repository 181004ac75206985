mod cuts;
mod prefix;
mod sizes;
mod stored;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use turnkeep_providers::{Api, Model};
use turnkeep_pruning::{Estimator, PruningMode, PruningSettings};
use turnkeep_transcript::{Block, Branch, EntryId, Item, Message, Role, Usage};

use super::*;

/// A session as a host would run it, with a clock of its own and everything that outlives a restart.
struct Session {
    request: Request,
    settings: PruningSettings,
    estimator: Estimator,
    now: SystemTime,
    items: Vec<Item>,
    appended: u32,
    records: Vec<CutRecord>,
    fingerprint: Option<PromptFingerprint>,
    cut_log: CutLog,
    builder: PromptBuilder,
}

fn claude(window: u64) -> Model {
    Model::new(Api::AnthropicMessages, "claude-sonnet-4-5", window)
}

fn pruning() -> PruningSettings {
    PruningSettings::default().with_mode(PruningMode::EligibleModels)
}

fn photo(bytes: usize) -> Message {
    let data = format!("iVBORw0KGgoA{}", "AAAA".repeat(bytes / 4));
    Message::user_blocks([Block::text("Look."), Block::image("image/png", data)])
}

impl Session {
    fn new(model: Model, settings: PruningSettings) -> Self {
        let read = crate::Tool::new("read", "Reads a file.", json!({"type": "object"}));
        Self {
            request: Request::new(model).with_system("Be brief.").with_tools([read]),
            settings,
            estimator: Estimator::default(),
            now: UNIX_EPOCH + Duration::from_secs(1_800_000_000),
            items: Vec::new(),
            appended: 0,
            records: Vec::new(),
            fingerprint: None,
            cut_log: CutLog::default(),
            builder: PromptBuilder::default(),
        }
    }

    fn append(&mut self, message: Message) -> EntryId {
        self.appended += 1;
        self.now += Duration::from_secs(1);
        let id = EntryId::new(format!("e{}", self.appended));
        self.items.push(Item::new(id.clone(), message.with_timestamp(self.now)));
        id
    }

    fn reply(&mut self, message: Message) -> EntryId {
        let model = self.request.model().clone();
        self.append(message.with_model(model.api().as_str(), model.provider(), model.id()))
    }

    /// The model calls a tool, which answers with that many characters.
    fn read(&mut self, chars: usize) -> EntryId {
        let call_id = format!("call{:05}", self.appended);
        self.reply(Message::assistant_blocks([Block::tool_call(&call_id, "read", json!({}))]));
        self.append(Message::tool_result(&call_id, "read", "some line\n".repeat(chars / 10)))
    }

    /// A whole turn with one tool call for each length.
    fn turn(&mut self, question: Message, reads: &[usize]) -> Vec<Prompt> {
        self.append(question);
        let mut prompts = vec![self.send()];
        for &chars in reads {
            self.read(chars);
            prompts.push(self.send());
        }
        self.reply(Message::assistant("Done."));
        self.finish();
        prompts
    }

    fn finish(&mut self) {
        self.store(CutRecord::cache_touch(&self.request, &self.settings, self.now));
    }

    fn store(&mut self, record: Option<CutRecord>) {
        self.records.extend(record.inspect(|record| self.cut_log.add(record)));
    }

    fn reduce(&mut self, reduction: Reduction) -> bool {
        let record = self.builder.reduce(reduction);
        self.store(record.clone());
        record.is_some()
    }

    fn with_input<Output>(
        &mut self,
        run: impl FnOnce(&mut PromptBuilder, &PromptInput) -> Output,
    ) -> Output {
        let Self {
            items, cut_log, request, settings, estimator, now, fingerprint, builder, ..
        } = self;
        let input = PromptInput::new(items, cut_log, request, settings, estimator, *now);
        run(builder, &PromptInput { fingerprint: fingerprint.as_ref(), ..input })
    }

    fn shape(&mut self) -> BuiltPrompt {
        self.with_input(PromptBuilder::build)
    }

    fn send(&mut self) -> Prompt {
        let built = self.shape();
        self.store(built.record.clone());
        self.fingerprint = Some(built.fingerprint.clone());
        built.prompt
    }

    fn wait_minutes(&mut self, minutes: u64) {
        self.now += Duration::from_secs(minutes * 60);
    }

    fn switch_to(&mut self, model: Model) {
        self.request = self.request.clone().with_model(model);
    }

    /// Keeps only what would be on disk, by way of its text.
    fn restart(&mut self) {
        fn stored<Kept: serde::Serialize + serde::de::DeserializeOwned>(value: &Kept) -> Kept {
            serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
        }
        self.items =
            self.items.iter().map(|item| item.with_message(stored(item.message()))).collect();
        self.fingerprint = stored(&self.fingerprint);
        (self.builder, self.cut_log) = Default::default();
        for record in &self.records {
            self.cut_log.read(record.custom_type, &stored(&record.data));
        }
    }
}

/// What a provider would be sent of each message.
fn contents(prompt: &Prompt) -> Vec<(Role, Option<String>, Vec<Block>)> {
    let content = |each: &Message| {
        (each.role(), each.tool_call_id().map(str::to_owned), each.blocks().to_vec())
    };
    prompt.messages().map(content).collect()
}

fn reasons(prompt: &Prompt) -> Vec<CutReason> {
    prompt.report().cuts().iter().map(Cut::reason).collect()
}

fn prefix_change(prompt: &Prompt) -> Option<PrefixChange> {
    prompt.report().prefix_change()
}

fn result_lengths(prompt: &Prompt) -> Vec<usize> {
    let results = prompt.messages().filter(|message| message.role() == Role::ToolResult);
    results.map(|result| result.text().chars().count()).collect()
}
