//! Holds each prompt, and each compaction that is reported, to the promises.

use turnkeep::compaction::CompactionReason;
use turnkeep::context::CutReason;
use turnkeep::{Api, CompactionReport, Prompt};

use crate::event::Event;
use crate::exchange::Exchange;
use crate::model::SentPrompt;
use crate::setup::Engine;
use crate::world::World;
use crate::{promises, provider};

impl Exchange<'_> {
    pub(crate) fn check_request(&self, prompt: &Prompt, must_fit: bool) {
        let (body, session) = (provider::body_of(prompt), self.world.session(self.who));
        promises::every_prompt_is_valid(prompt, &body);
        if must_fit {
            promises::every_prompt_fits(prompt, &body, &self.world.setup.estimator(prompt.model()));
        }
        promises::conversations_stay_apart(&session, "a prompt", &body);
        promises::what_was_excluded_is_not_sent(&session, "a prompt", &body);
    }

    pub(crate) fn check_prompt(&mut self, prompt: &Prompt) {
        let (world, reason) = (self.world, prompt.report().prefix_change());
        world.log(format!(
            "    {} messages, {:?}, {reason:?}",
            prompt.items().len(),
            prompt.report().size().context()
        ));
        self.check_branch();
        let is_owned = world.setup.engine == Engine::UnrulyOwner
            && self.host.sessions.engines().health().quarantines().is_empty();
        self.check_request(prompt, !is_owned);
        self.note_prompt(prompt);

        let next = SentPrompt {
            is_stand_in: prompt.is_stand_in(),
            model: prompt.model().clone(),
            system: prompt.system().to_owned(),
            tools: prompt.tools().iter().map(|tool| tool.name().to_owned()).collect(),
            history: provider::history_of(prompt),
            host: self.host.number,
            is_on_record: false,
            was_followed_by_mishap: false,
            was_compacted_since: false,
            was_rewritten_since: false,
        };
        let mut session = world.session(self.who);
        if let Some(last) = &mut session.last_prompt
            && matches!(world.setup.engine, Engine::Legacy | Engine::Recall)
        {
            last.is_on_record |= self.has_sent;
            promises::the_prefix_holds_still(last, &next, reason);
            world.hazards.note(if reason.is_some() {
                Event::PrefixMoved
            } else {
                Event::PrefixHeld
            });
            world
                .hazards
                .note_if(reason.is_none() && last.host != next.host, Event::PrefixHeldAcrossHosts);
        }
        (session.last_prompt, self.has_sent) = (Some(next), true);
    }

    fn note_prompt(&self, prompt: &Prompt) {
        let (hazards, report) = (&self.world.hazards, prompt.report());
        hazards.note(match prompt.model().api() {
            Api::AnthropicMessages => Event::SentToAnthropic,
            Api::OpenAiChat => Event::SentToChat,
            Api::OpenAiResponses => Event::SentToResponses,
            Api::Gemini => Event::SentToGemini,
            _ => Event::SentToConverse,
        });
        let has_cut = |reasons: [CutReason; 2]| {
            report.cuts().iter().any(|cut| reasons.contains(&cut.reason()))
        };
        hazards.note_if(has_cut([CutReason::Trimmed, CutReason::Cleared]), Event::ResultPruned);
        hazards
            .note_if(has_cut([CutReason::Overflow, CutReason::ResultCap]), Event::ResultTruncated);
        hazards.note_if(!report.repairs().is_empty(), Event::HistoryRepaired);
        hazards.note_if(prompt.has_images(), Event::ImageSent);
    }
}

impl World {
    pub(crate) fn check_compaction(&self, who: usize, report: &CompactionReport) {
        self.log(format!(
            "    {:?} compaction, {} to {:?}",
            report.reason(),
            report.tokens_before(),
            report.tokens_after()
        ));
        // The size before may be of the few messages that an unruly engine chose to show.
        if matches!(self.setup.engine, Engine::Legacy | Engine::Recall) {
            promises::compaction_ends_with_less(report);
        }
        self.hazards.note(match report.reason() {
            CompactionReason::Manual => Event::ManualCompaction,
            CompactionReason::Threshold => Event::ThresholdCompaction,
            _ => Event::OverflowCompaction,
        });
        self.hazards.note(match self.setup.is_safeguard {
            true => Event::SafeguardCompaction,
            false => Event::DefaultModeCompaction,
        });
        self.hazards
            .note_if(self.request(who).model().window() == 2048, Event::SmallestWindowCompaction);
    }
}
