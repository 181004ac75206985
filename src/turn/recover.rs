use turnkeep_context::{Prompt, Reduction, TurnOutcome};
use turnkeep_providers::{Diagnosis, Failure};

use super::Turn;
use crate::Error;

impl Turn {
    /// Takes the provider's refusal of the last prompt, and arranges what would cure it: a
    /// compaction, fewer images, a plainer history, or nothing for a passing fault.
    ///
    /// `Ok` means: prepare again, after a pause if the diagnosis is [`Diagnosis::Transient`].
    /// Retries are counted, so a loop that does so ends. A limit that the provider states is used
    /// for that model from now on.
    pub async fn recover(&mut self, failure: Failure) -> Result<Diagnosis, Error> {
        let sent = self.sent.take().ok_or(Error::NothingSent)?;
        self.outcome = TurnOutcome::Failed;
        let shared = self.session.shared();
        let mut diagnosis = shared.plugins.classifier.classify(&failure);
        if sent.has_images() {
            diagnosis = diagnosis.given_images();
        }
        if let Some(call) = &self.session.call {
            shared.stated_limits.write().learn(call.described.model(), &diagnosis);
        }
        if self.retries.allow(&diagnosis) && self.cure(&diagnosis, &sent).await? {
            return Ok(diagnosis);
        }
        Err(Error::Provider { failure, diagnosis })
    }

    /// Says whether the next prompt has a better chance. The history may hold images that this
    /// model was not sent, and those are not to blame.
    async fn cure(&mut self, diagnosis: &Diagnosis, sent: &Prompt) -> Result<bool, Error> {
        match diagnosis {
            Diagnosis::Overflow(overflow) => self.governor.overflowed(overflow.observed_tokens()),
            Diagnosis::TooManyBytes { limit } => {
                let reduction = Reduction::for_refused_bytes(sent.report().size().bytes(), *limit);
                if !(sent.has_images() && self.session.reduce(reduction).await?) {
                    self.governor.overflowed(None);
                }
            }
            Diagnosis::RefusedImage => {
                return Ok(sent.has_images() && self.session.reduce(Reduction::RefusedImage).await?);
            }
            Diagnosis::RefusedHistory => {
                return self.session.reduce(Reduction::RefusedHistory).await;
            }
            Diagnosis::Timeout => {
                return Ok(self.governor.timed_out() || self.retries.allow(&Diagnosis::Transient));
            }
            _ => {}
        }
        Ok(true)
    }
}
