//! Rejects what looks like a setting but would not be read, and so would leave a default in force.

use super::error::ConfigError;
use super::keys::{self, Shape};
use super::near_miss;
use super::outline::Node;

/// Finds the first `$include`, `${…}` or near miss in the parts of a file that turnkeep reads.
pub(super) fn check(text: &str, root: &Node) -> Result<(), ConfigError> {
    let slot = root.get(&["plugins", "slots", "contextEngine"]).and_then(|slot| slot.text.as_ref());
    let engine_options = slot.and_then(|id| root.get(&["plugins", "entries", id.trim(), "config"]));
    Walk { text, engine_options }.visit(root, keys::ROOT, &[], "")
}

/// The state of a walk over a file's outline in search of unread settings.
struct Walk<'a> {
    text: &'a str,
    engine_options: Option<&'a Node>,
}

impl Walk<'_> {
    /// `place` is the node's place in the table of keys, and `path` is how an error names it.
    fn visit(
        &self,
        node: &Node,
        shape: Shape,
        place: &[&'static str],
        path: &str,
    ) -> Result<(), ConfigError> {
        let shape = match shape {
            Shape::EngineOptions => match self.engine_options {
                Some(selected) if std::ptr::eq(selected, node) => Shape::Value,
                _ => return Ok(()),
            },
            other => other,
        };
        if node.text.as_deref().is_some_and(has_variable) {
            // The value is not quoted, since the rest of it may be a secret.
            let reason = "variables (`${…}`) are not expanded; write the value itself";
            return Err(self.error(node, path, reason));
        }
        for (index, child) in node.children.iter().enumerate() {
            let path = match &child.key {
                Some(key) if path.is_empty() => key.clone(),
                Some(key) => format!("{path}.{key}"),
                None => format!("{path}[{index}]"),
            };
            let key = child.key.as_deref().unwrap_or_default();
            if key == "$include" {
                return Err(self.error(
                    child,
                    &path,
                    "other files are not read; put their keys here",
                ));
            }
            if let Shape::Value = shape {
                self.visit(child, shape, place, &path)?;
            } else if let Some((step, inner)) = shape.step(key) {
                self.visit(child, inner, &[place, &[step]].concat(), &path)?;
            } else if let Some(meant) = near_miss::meant(place, shape, key, child) {
                let reason = format!("this key is not read; did you mean {meant}?");
                return Err(self.error(child, &path, &reason));
            }
        }
        Ok(())
    }

    fn error(&self, node: &Node, path: &str, reason: &str) -> ConfigError {
        ConfigError::at(self.text, node.offset, (!path.is_empty()).then(|| path.into()), reason)
    }
}

fn has_variable(text: &str) -> bool {
    text.split_once("${").is_some_and(|(_, rest)| rest.contains('}'))
}
