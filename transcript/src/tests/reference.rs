//! The tree's rules in their plainest form: the whole file, forwards, as JSON values.
//! It shares no code with the crate.

use std::collections::HashMap;

use serde_json::Value;

type Id = Option<String>;

#[derive(Default)]
pub(super) struct Reference {
    /// Each entry with its parent by the rules.
    entries: HashMap<String, (Value, Id)>,
    leaf: Id,
    cursor: Id,
}

fn id_in(entry: &Value, name: &str) -> Id {
    entry[name].as_str().map(String::from)
}

fn is_link(entry: &Value) -> bool {
    entry["type"] == "leaf" || entry["type"] == "novel"
}

impl Reference {
    pub(super) fn read(log: &[u8]) -> Self {
        let lines = log.split(|&byte| byte == b'\n').skip(1).filter(|line| !line.is_empty());
        let lines: Vec<Option<Value>> =
            lines.map(|line| serde_json::from_slice(line).ok()).collect();
        let exists = |id: &str| lines.iter().flatten().any(|entry| entry["id"] == id);

        let mut tree = Self::default();
        let (mut last, mut before_damage): (Id, Option<Id>) = (None, None);
        for line in &lines {
            let Some(entry) = line else {
                before_damage = Some(last.clone());
                continue;
            };
            let mut named = id_in(entry, "parentId");
            if let (Some(parent), Some(foster)) = (&named, &before_damage)
                && !exists(parent)
            {
                named.clone_from(foster);
            }
            last = id_in(entry, "id");
            tree.scan(entry, named);
        }
        tree
    }

    fn scan(&mut self, entry: &Value, named: Id) {
        let id = id_in(entry, "id");
        let is_side = entry["appendMode"] == "side";
        let mut parent = named.clone();
        if entry["type"] == "leaf" {
            let is_seen = |name| id_in(entry, name).is_none_or(|id| self.entries.contains_key(&id));
            if is_seen("targetId") && is_seen("appendParentId") {
                self.leaf = self.through_links(id_in(entry, "targetId"));
                let has_cursor = entry.get("appendParentId").is_some();
                self.cursor =
                    if has_cursor { id_in(entry, "appendParentId") } else { self.leaf.clone() };
                parent.clone_from(&self.leaf);
            }
        } else {
            if !is_link(entry) {
                if entry.get("parentId").is_none() || (!is_side && named == self.cursor) {
                    parent.clone_from(&self.leaf);
                }
                if !is_side {
                    self.leaf.clone_from(&id);
                }
            }
            self.cursor.clone_from(&id);
        }
        self.entries.insert(id.unwrap(), (entry.clone(), parent));
    }

    fn through_links(&self, mut id: Id) -> Id {
        for _ in 0..=self.entries.len() {
            match id.as_ref().and_then(|id| self.entries.get(id)) {
                Some((entry, parent)) if is_link(entry) => id.clone_from(parent),
                _ => break,
            }
        }
        id
    }

    pub(super) fn branch(&self) -> Vec<&Value> {
        let (mut chain, mut next) = (Vec::<&Value>::new(), &self.leaf);
        while let Some((entry, parent)) = next.as_ref().and_then(|id| self.entries.get(id))
            && !chain.iter().any(|visited| visited["id"] == entry["id"])
        {
            chain.push(entry);
            next = parent;
        }
        chain.into_iter().rev().filter(|entry| !is_link(entry)).collect()
    }

    /// The entries from the first kept entry of the last compaction or reset on.
    pub(super) fn live(&self) -> Vec<&Value> {
        let branch = self.branch();
        let is_boundary =
            |entry: &&Value| entry["type"] == "compaction" || entry["type"] == "reset";
        let Some(last) = branch.iter().rposition(is_boundary) else {
            return branch;
        };
        let named = id_in(branch[last], "firstKeptEntryId");
        let known = self
            .through_links(named.clone())
            .filter(|id| self.entries.get(id).is_some_and(|(entry, _)| !is_link(entry)));
        let start = branch[..last].iter().position(|entry| match &known {
            Some(id) => entry["id"] == id.as_str(),
            None => named.as_ref().is_some_and(|named| self.was_written_under(entry, named)),
        });
        branch[start.unwrap_or(last)..].to_vec()
    }

    fn was_written_under(&self, entry: &Value, named: &str) -> bool {
        let mut parent = id_in(entry, "parentId");
        if !self.entries.contains_key(named) {
            let was_rehung = self.entries[entry["id"].as_str().unwrap()].1 != parent;
            return was_rehung && parent.as_deref() == Some(named);
        }
        for _ in 0..=self.entries.len() {
            match parent.as_ref().and_then(|id| self.entries.get(id)) {
                Some((link, _)) if link["id"] == named => return true,
                Some((link, next)) if is_link(link) => parent.clone_from(next),
                _ => break,
            }
        }
        false
    }

    pub(super) fn thinking_level(&self) -> &str {
        self.branch()
            .iter()
            .rev()
            .find_map(|entry| entry["thinkingLevel"].as_str())
            .unwrap_or("off")
    }

    pub(super) fn model(&self) -> Option<&str> {
        self.branch().iter().rev().find_map(|entry| entry["message"]["model"].as_str())
    }
}
