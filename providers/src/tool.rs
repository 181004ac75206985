//! Tool definitions.

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// A tool's name, description and argument schema, as a request declares them.
#[derive(Clone, Debug)]
pub struct ToolSpec {
    name: String,
    description: String,
    schema: Box<RawValue>,
}

impl ToolSpec {
    /// Creates a tool definition whose arguments follow the JSON Schema `schema`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: &Value) -> Self {
        let schema = to_raw_value(schema).unwrap_or_default();
        Self { name: name.into(), description: description.into(), schema }
    }

    /// Returns the name by which the model calls the tool.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the description of what the tool does.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Returns the JSON Schema of the tool's arguments.
    pub fn schema(&self) -> &RawValue {
        &self.schema
    }
}
