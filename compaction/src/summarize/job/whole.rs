//! Answers a whole job with one call that continues the chat's cached prompt.

use std::sync::atomic::AtomicBool;

use super::SummaryJob;
use super::chain::usable_text;
use crate::carry::rules::take_changes;
use crate::error::Error;
use crate::summarize::audit::Audit;
use crate::summarize::exchange::SummaryReply;
use crate::summarize::instructions::{Instructions, Purpose};
use crate::summarize::judge::check_summary;
use crate::summarize::narrative::Narrative;
use crate::summarize::offer::{CacheOffer, CachedPrefix};
use crate::summarize::quote::Quote;
use crate::trigger::budget::share;

impl SummaryJob {
    /// Returns the offer to answer this job from `prefix`, which must hold all of its history.
    pub(crate) fn offer(&self, prefix: CachedPrefix) -> CacheOffer {
        let max_output_tokens = self.frame.output_tokens(Purpose::History);
        let target_tokens = self.target_tokens.min(share(max_output_tokens, 3, 4));
        let instructions = Instructions {
            purpose: Purpose::History,
            wants_headings: self.chains.iter().any(|chain| chain.wants_headings),
            guidance: &self.frame.guidance,
            target_tokens,
            correction: None,
        };
        let checklist = self.audits().flat_map(Audit::quotes).map(|quote| quote.line());
        let instruction = instructions.text_after_prompt() + "\n" + &String::from_iter(checklist);
        let is_taken = AtomicBool::new(false);
        CacheOffer { prefix, instruction, target_tokens, max_output_tokens, is_taken }
    }

    /// Reads the answer to an offer. It is held to the same checks as any other, so a standing rule
    /// must be in a user's own message, whatever else the prompt showed the model.
    pub(super) fn read_whole(&self, reply: &SummaryReply) -> Result<Narrative, Error> {
        let text = usable_text(reply, &self.frame, Purpose::History)?;
        let quotes: Vec<Quote> = self.chains.iter().flat_map(|chain| chain.quotes()).collect();
        check_summary(&text, &quotes)?;
        let (summary, rule_changes) = take_changes(&text, &quotes);
        self.audits().try_for_each(|audit| audit.check(&summary))?;
        Ok(Narrative { rule_changes, ..Narrative::new(&summary, None) })
    }

    fn audits(&self) -> impl Iterator<Item = &Audit> {
        self.chains.iter().filter_map(|chain| Some(&chain.audit.as_ref()?.0))
    }
}
