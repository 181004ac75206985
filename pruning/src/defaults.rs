//! Defaults that depend on how the host authenticates with Anthropic.

use std::time::Duration;

use crate::PruningMode;
use crate::measure::folded;

const HOUR: Duration = Duration::from_secs(3600);

/// One of the host's stored authentication profiles for a provider.
#[derive(Clone, Copy, Debug)]
pub struct AuthProfile<'a> {
    id: &'a str,
    anthropic: Option<AnthropicAuth>,
}

impl<'a> AuthProfile<'a> {
    /// Creates a profile whose `mode` is `oauth`, `token` or `api_key`.
    pub fn new(id: &'a str, provider: &str, mode: &str) -> Self {
        let anthropic = match (folded(provider).as_str(), folded(mode).as_str()) {
            ("claude-cli", _) | ("anthropic", "oauth" | "token") => Some(AnthropicAuth::OAuth),
            ("anthropic", "api_key") => Some(AnthropicAuth::ApiKey),
            _ => None,
        };
        Self { id, anthropic }
    }
}

/// The host's method of authentication with Anthropic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AnthropicAuth {
    /// OAuth, with a subscription.
    OAuth,
    /// An API key, billed by the token.
    ApiKey,
}

impl AnthropicAuth {
    /// Detects the method from the first Anthropic profile in `order`. The fallbacks are the only
    /// kind among the profiles, then whichever of the environment's credentials is not blank.
    pub fn detect(
        profiles: &[AuthProfile<'_>],
        order: &[&str],
        oauth_token: Option<&str>,
        api_key: Option<&str>,
    ) -> Option<Self> {
        let kind_of = |id: &&str| profiles.iter().find(|profile| profile.id == *id)?.anthropic;
        let only_kind = || {
            let mut kinds = profiles.iter().filter_map(|profile| profile.anthropic);
            kinds.next().filter(|&first| kinds.all(|kind| kind == first))
        };
        let is_set = |value: Option<&str>| value.is_some_and(|value| !value.trim().is_empty());
        (order.iter().find_map(kind_of))
            .or_else(only_kind)
            .or(is_set(oauth_token).then_some(Self::OAuth))
            .or(is_set(api_key).then_some(Self::ApiKey))
    }
}

/// Defaults for unset settings, chosen by the method of authentication with Anthropic.
///
/// ```
/// use turnkeep_pruning::PruningMode;
/// use turnkeep_pruning::internal::{AnthropicAuth, SmartDefaults};
///
/// let auth = AnthropicAuth::detect(&[], &[], None, Some("a key"));
/// assert_eq!(SmartDefaults::new(auth, false).mode(), Some(PruningMode::EligibleModels));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SmartDefaults {
    auth: Option<AnthropicAuth>,
    mode_is_set: bool,
}

impl SmartDefaults {
    /// Creates the defaults. `mode_is_set` is true if the configuration names a pruning mode.
    pub fn new(auth: Option<AnthropicAuth>, mode_is_set: bool) -> Self {
        Self { auth, mode_is_set }
    }

    /// Returns the default pruning mode, if one applies.
    pub fn mode(self) -> Option<PruningMode> {
        (self.auth.is_some() && !self.mode_is_set).then_some(PruningMode::EligibleModels)
    }

    /// Returns the default cache TTL, which applies only with the default mode.
    pub fn ttl(self) -> Option<Duration> {
        self.mode().map(|_| HOUR)
    }

    /// Returns the time between heartbeats, which the host runs.
    pub fn heartbeat(self) -> Option<Duration> {
        self.auth.map(|auth| match auth {
            AnthropicAuth::OAuth => HOUR,
            AnthropicAuth::ApiKey => HOUR / 2,
        })
    }
}
