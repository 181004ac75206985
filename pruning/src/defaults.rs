//! Defaults that depend on how the host authenticates with Anthropic.

use std::time::Duration;

use crate::PruningMode;
use crate::measure::folded;

/// The host's method of authentication with Anthropic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnthropicAuth {
    /// OAuth, with a subscription.
    OAuth,
    /// An API key, billed by the token.
    ApiKey,
}

impl AnthropicAuth {
    /// The default pruning mode of a host that uses either method.
    pub const PRUNING_MODE: PruningMode = PruningMode::EligibleModels;

    /// Returns the method of a stored profile, whose `mode` is `oauth`, `token` or `api_key`.
    pub fn of_profile(provider: &str, mode: &str) -> Option<Self> {
        match (folded(provider).as_str(), folded(mode).as_str()) {
            ("claude-cli", _) | ("anthropic", "oauth" | "token") => Some(Self::OAuth),
            ("anthropic", "api_key") => Some(Self::ApiKey),
            _ => None,
        }
    }

    /// Chooses the method of the first id in `order` that has a profile. The fallback is the only
    /// method among the profiles.
    pub fn choose(profiles: &[(&str, Self)], order: &[&str]) -> Option<Self> {
        let listed = order.iter().find_map(|wanted| profiles.iter().find(|(id, _)| id == wanted));
        let only = profiles.first().filter(|first| profiles.iter().all(|other| other.1 == first.1));
        listed.or(only).map(|(_, auth)| *auth)
    }

    /// Returns the method of whichever of the environment's credentials is not blank.
    pub fn of_environment(oauth_token: Option<&str>, api_key: Option<&str>) -> Option<Self> {
        let is_set = |value: Option<&str>| value.is_some_and(|value| !value.trim().is_empty());
        is_set(oauth_token).then_some(Self::OAuth).or(is_set(api_key).then_some(Self::ApiKey))
    }

    /// Returns the default time between heartbeats, which the host runs.
    pub fn heartbeat(self) -> Duration {
        match self {
            Self::OAuth => Duration::from_hours(1),
            Self::ApiKey => Duration::from_mins(30),
        }
    }
}
