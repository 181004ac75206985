//! The agents that a file lists, in `agents.list` or `agents.entries`.

use indexmap::IndexMap;
use serde::Deserialize;
use turnkeep_session_store::AgentId;

use super::error::ConfigError;
use super::file::AgentDefaults;
use super::outline::Node;

/// The `agents` object of a config file.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub(super) struct Agents {
    pub(super) defaults: Option<AgentDefaults>,
    list: Vec<Listed>,
    entries: IndexMap<String, Entry>,
}

/// An item of `agents.list`.
#[derive(Deserialize)]
#[serde(expecting = "an object with an id")]
struct Listed {
    id: String,
    #[serde(default)]
    default: bool,
}

/// A value of `agents.entries`.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Entry {
    #[serde(default)]
    default: bool,
}

impl Agents {
    pub(super) fn ids(&self) -> Vec<AgentId> {
        let ids: indexmap::IndexSet<_> = self.all().map(|(name, _)| AgentId::new(name)).collect();
        ids.into_iter().collect()
    }

    pub(super) fn default_id(&self) -> AgentId {
        let chosen = self.all().find(|(_, is_default)| *is_default).or(self.all().next());
        chosen.map(|(name, _)| AgentId::new(name)).unwrap_or_default()
    }

    /// Refuses two spellings of one id, since those agents would share their conversations.
    pub(super) fn check_distinct(&self, text: &str, root: &Node) -> Result<(), ConfigError> {
        let mut spellings = IndexMap::new();
        for (index, (name, _)) in self.all().enumerate() {
            let id = AgentId::new(name);
            let first = *spellings.entry(id.clone()).or_insert(name);
            if first == name {
                continue;
            }
            let (key, node) = if index < self.list.len() {
                let item = root.get(&["agents", "list"]).and_then(|list| list.children.get(index));
                (format!("agents.list[{index}].id"), item.and_then(|item| item.get(&["id"])))
            } else {
                (format!("agents.entries.{name}"), root.get(&["agents", "entries", name]))
            };
            let reason = format!(
                "the agents {first:?} and {name:?} both have the id `{id}`, so they would share \
                 their sessions; rename one"
            );
            return Err(ConfigError::at(text, node.unwrap_or(root).offset, Some(key), &reason));
        }
        Ok(())
    }

    /// Returns each agent's name as it is written, and whether it is marked as the default.
    fn all(&self) -> impl Iterator<Item = (&str, bool)> {
        let listed = self.list.iter().map(|agent| (agent.id.as_str(), agent.default));
        listed.chain(self.entries.iter().map(|(name, agent)| (name.as_str(), agent.default)))
    }
}
