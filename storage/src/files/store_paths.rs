//! The mapping from agents to the paths of their stores.

use std::path::{Path, PathBuf};

use turnkeep_session_store::AgentId;

use super::disk;
use crate::Error;

const PLACEHOLDER: &str = "{agentId}";

/// One store path for all agents, or a template for each agent's.
///
/// Only the end of a path is a template, because a state root or a home folder may itself have
/// braces in its name, or not be UTF-8.
#[derive(Clone, Debug)]
pub(super) enum StorePaths {
    Single(PathBuf),
    PerAgent { base: PathBuf, template: String },
}

impl StorePaths {
    /// Resolves `template` against `base`, which is ignored if the template is absolute.
    pub(super) fn under(base: &Path, template: &str) -> Self {
        let Some((fixed, _)) = template.split_once(PLACEHOLDER) else {
            return Self::Single(base.join(template));
        };
        let (fixed, template) =
            template.split_at(fixed.rfind(std::path::is_separator).map_or(0, |at| at + 1));
        Self::PerAgent { base: base.join(fixed), template: template.to_owned() }
    }

    pub(super) fn store_path(&self, agent: &AgentId) -> PathBuf {
        match self {
            Self::Single(path) => path.clone(),
            Self::PerAgent { base, template } => {
                base.join(template.replace(PLACEHOLDER, agent.as_str()))
            }
        }
    }

    /// Returns the agents that may have a store, sorted.
    pub(super) fn candidates(&self) -> Result<Vec<AgentId>, Error> {
        let Self::PerAgent { base, template } = self else { return Ok(vec![AgentId::default()]) };
        let first_part = template.split(std::path::is_separator).next().unwrap_or_default();
        let (before, after) = first_part.split_once(PLACEHOLDER).unwrap_or_default();
        let agent_in = |name: &str| {
            let id = name.strip_prefix(before)?.strip_suffix(after)?;
            Some(AgentId::new(id)).filter(|agent| agent.as_str() == id)
        };
        let mut agents: Vec<_> =
            disk::entries(base)?.iter().filter_map(|(name, _)| agent_in(name)).collect();
        agents.sort_unstable();
        Ok(agents)
    }
}
