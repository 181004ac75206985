//! A small host for tests. It checks what must hold of every request and every compaction.

use serde_json::{Value, json};
use turnkeep_pruning::{ContextSize, Estimator};
use turnkeep_transcript::{Block, Message, Role};

use crate::trigger::order::WRAPPER_TOKENS;
use crate::{
    Brief, Budget, CompactionMode, CompactionSettings, Decision, Error, Governor, Load, Order,
    PinChange, Plan, PreservedText, Slot, Summary, SummaryCache, SummaryError, SummaryReply,
    SummaryRequest,
};

pub(crate) type Answer = Result<SummaryReply, SummaryError>;

pub(crate) fn safeguard() -> CompactionSettings {
    CompactionSettings::default().with_mode(CompactionMode::Safeguard)
}

pub(crate) fn extract(request: &SummaryRequest) -> Answer {
    Ok(request.extract())
}

pub(crate) fn saying(text: &str) -> impl FnMut(&SummaryRequest) -> Answer {
    move |_| Ok(SummaryReply::new(text))
}

pub(crate) fn filler(words: usize) -> String {
    "some more work ".repeat(words.div_ceil(3))
}

pub(crate) fn call(id: &str, name: &str, arguments: Value) -> Message {
    Message::assistant_blocks([Block::tool_call(id, name, arguments)])
}

/// The speaker and the text of each quoted line.
pub(crate) fn quotes(request: &SummaryRequest) -> Vec<(String, String)> {
    let lines: Vec<&str> = request.user().lines().collect();
    let field = |quote: &Value, name: &str| quote[name].as_str().unwrap().to_owned();
    let quotes = lines[1..lines.len() - 1].iter().map(|line| serde_json::from_str(line).unwrap());
    quotes.map(|quote| (field(&quote, "from"), field(&quote, "text"))).collect()
}

pub(crate) struct Chat {
    pub(crate) settings: CompactionSettings,
    pub(crate) estimator: Estimator,
    pub(crate) window: u64,
    pub(crate) summarizer_window: u64,
    pub(crate) overhead: u64,
    pub(crate) focus: String,
    pub(crate) agents_md: String,
    pub(crate) messages: Vec<Message>,
    pub(crate) summary: Option<Summary>,
    pub(crate) pin_changes: Vec<PinChange>,
    pub(crate) compactions: usize,
    /// Those of the last attempt.
    pub(crate) requests: Vec<SummaryRequest>,
    /// What went out of view, and all that the summariser answered about, in that order.
    pub(crate) summarised: Vec<Message>,
    pub(crate) answered: String,
    cache: SummaryCache,
    governor: Governor,
}

impl Chat {
    pub(crate) fn new(window: u64, settings: CompactionSettings) -> Self {
        Self {
            governor: Governor::new(&settings),
            settings,
            estimator: Estimator::default(),
            window,
            summarizer_window: window,
            overhead: 0,
            focus: String::new(),
            agents_md: String::new(),
            messages: Vec::new(),
            summary: None,
            pin_changes: Vec::new(),
            compactions: 0,
            requests: Vec::new(),
            summarised: Vec::new(),
            answered: String::new(),
            cache: SummaryCache::default(),
        }
    }

    pub(crate) fn push(&mut self, message: Message) {
        match message.role() {
            Role::User => self.governor = Governor::new(&self.settings),
            Role::Assistant => self.governor.call_succeeded(),
            _ => {}
        }
        self.messages.push(message);
    }

    pub(crate) fn exchange(&mut self, request: &str, words: usize) {
        self.push(Message::user(request));
        self.push(Message::assistant(filler(words)));
    }

    pub(crate) fn talk(&mut self, turns: usize, words: usize) {
        for _ in 0..turns {
            self.exchange(
                &format!("Step {} please.", self.summarised.len() + self.messages.len()),
                words,
            );
        }
    }

    pub(crate) fn use_tool(&mut self, name: &str, path: &str, output: &str) {
        let id = format!("call{}", self.summarised.len() + self.messages.len());
        self.push(call(&id, name, json!({"path": path})));
        self.push(Message::tool_result(&id, name, output));
    }

    pub(crate) fn budget(&self) -> Budget {
        Budget::new(self.window, &self.settings).unwrap()
    }

    pub(crate) fn text(&self) -> &str {
        self.summary.as_ref().map_or("", Summary::text)
    }

    pub(crate) fn preserved(&self) -> PreservedText {
        self.summary
            .as_ref()
            .map(Summary::details)
            .and_then(PreservedText::from_details)
            .unwrap_or_default()
    }

    pub(crate) fn size(&self) -> u64 {
        let summary =
            self.summary.as_ref().map(|_| self.estimator.text(self.text()) + WRAPPER_TOKENS);
        self.overhead + summary.unwrap_or(0) + self.estimator.messages(&self.messages)
    }

    /// Obeys the governor until it says to send. This host cannot truncate tool results.
    pub(crate) fn prepare(
        &mut self,
        mut summarize: impl FnMut(&SummaryRequest) -> Answer,
    ) -> Result<(), Error> {
        let output_limit = (self.window / 4).min(4_096);
        for _ in 0..6 {
            let load = Load::new(self.budget(), ContextSize::new(0, self.size()))
                .with_overhead(self.overhead)
                .with_output_limit(output_limit);
            let Decision::Compact(order) = self.governor.decide(&load)? else {
                assert!(self.size() + output_limit <= self.window);
                return Ok(());
            };
            match self.compact(order, &mut summarize) {
                Ok(()) => self.governor.compacted(),
                Err(error) => _ = self.governor.can_go_on_after(&error),
            }
        }
        panic!("the governor did not come to an end");
    }

    pub(crate) fn compact_by_hand(
        &mut self,
        summarize: impl FnMut(&SummaryRequest) -> Answer,
    ) -> Result<(), Error> {
        self.compact(Order::manual(self.budget(), &self.settings), summarize)
    }

    pub(crate) fn compact(
        &mut self,
        order: Order,
        mut summarize: impl FnMut(&SummaryRequest) -> Answer,
    ) -> Result<(), Error> {
        let size_before = self.size();
        let slots: Vec<_> = self
            .messages
            .iter()
            .map(|message| Slot::Message(message, self.estimator.message(message)))
            .collect();
        let mut brief = Brief::new(&self.settings, &self.estimator, order)
            .with_pin_changes(self.pin_changes.clone())
            .with_focus(&self.focus)
            .with_workspace_instructions(&self.agents_md);
        if let Some(previous) = &self.summary {
            brief = brief.with_previous(previous.text(), Some(previous.details()));
        }
        self.requests.clear();
        let plan = Plan::new(&slots, brief).ok_or(Error::NoGain)?;
        let narrative =
            plan.job(self.summarizer_window, None)?.run(&mut self.cache, |request| {
                let size = self.estimator.system(request.system())
                    + self.estimator.message(&Message::user(request.user()));
                assert!(
                    size + request.max_output_tokens() <= self.summarizer_window,
                    "a request of {size} does not fit"
                );
                assert_calls_are_answered(request);
                self.requests.push(request.clone());
                summarize(request).inspect(|_| self.answered += request.user())
            })?;
        let (summary, first_kept) = (plan.finish(&narrative)?, plan.first_kept());

        self.summarised.extend(self.messages.drain(..first_kept.unwrap_or(self.messages.len())));
        self.summary = Some(summary);
        self.pin_changes.clear();
        self.cache.clear();
        self.compactions += 1;
        assert!(self.size() < size_before);
        assert_ne!(self.messages.first().map(Message::role), Some(Role::ToolResult));
        Ok(())
    }
}

fn assert_calls_are_answered(request: &SummaryRequest) {
    let mut is_result_due = false;
    for (from, _) in quotes(request) {
        assert_eq!(from == "tool_result" || from == "tool_error", is_result_due);
        is_result_due = from == "tool_call";
    }
    assert!(!is_result_due);
}
