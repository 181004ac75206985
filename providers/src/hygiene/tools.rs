//! Repairs tool definitions, and the names by which calls refer to them.

use rustc_hash::FxHashSet;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::blocks::is_blank;
use super::call_id::is_plain_character;
use super::repair::{Repair, RepairKind};
use crate::json::Object;
use crate::model::Api;
use crate::tool::Tool;

const UNNAMED_TOOL: &str = "unknown_tool";

/// A list of tools that an API accepts, with the repairs that were made to it.
#[derive(Debug, Default)]
pub struct RepairedTools {
    tools: Vec<Tool>,
    /// The position of each tool among those that were given.
    origins: Vec<usize>,
    repairs: Vec<Repair>,
}

impl RepairedTools {
    /// Repairs the names and schemas of `tools` for `api`. It leaves out another API's own tools, and
    /// a function whose name an earlier one has.
    pub fn new(tools: &[Tool], api: Api) -> Self {
        let names = || tools.iter().map(Tool::name);
        // A valid name is never the one to give way.
        let mut taken: FxHashSet<String> =
            names().filter(|name| valid_name(name, api) == *name).map(str::to_owned).collect();
        let (mut repaired, mut seen) = (Self::default(), FxHashSet::default());
        for (position, tool) in tools.iter().enumerate() {
            let mut report = |kind| repaired.repairs.push(Repair { kind, entry_id: None });
            let sent = match tool.provider_api() {
                Some(owner) => (owner == api).then(|| tool.clone()),
                None => seen.insert(tool.name()).then(|| corrected(tool, api, &mut taken)),
            };
            let Some(sent) = sent else {
                report(RepairKind::ToolOmitted);
                continue;
            };
            if sent.name() != tool.name() || sent.takes_object() != tool.takes_object() {
                report(RepairKind::ToolCorrected);
            }
            repaired.tools.push(sent);
            repaired.origins.push(position);
        }
        repaired
    }

    /// Returns the tools to declare.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Returns the position, among the tools that were given, of the one that is declared as `name`.
    pub fn origin_of(&self, name: &str) -> Option<usize> {
        self.tools.iter().position(|tool| tool.name() == name).map(|sent| self.origins[sent])
    }

    /// Returns the repairs that were made.
    pub fn repairs(&self) -> &[Repair] {
        &self.repairs
    }
}

fn corrected(tool: &Tool, api: Api, taken: &mut FxHashSet<String>) -> Tool {
    let (mut corrected, mut name) = (tool.clone(), valid_name(tool.name(), api));
    if name != tool.name() {
        if !taken.insert(name.clone()) {
            name = format!("{name:.55}_{:08x}", xxh3_64(tool.name().as_bytes()) as u32);
        }
        corrected = corrected.with_name(name);
    }
    if !tool.takes_object() {
        corrected = corrected.with_object_schema(&object_schema(tool));
    }
    corrected
}

/// Returns a tool's schema with an object at its root. The schema of any other value goes under
/// `value`, as the arguments of its calls do.
fn object_schema(tool: &Tool) -> Object {
    let mut schema = Object::parse(tool.schema().get());
    if schema.raw("type").is_some_and(|kind| !kind.get().contains("object")) {
        // A `$ref` is resolved from the root, so the definitions stay there.
        let shared = ["$defs", "definitions"];
        let value = Object::parse(tool.schema().get()).without(&shared);
        let properties = Object::default().with("value", &value);
        schema = schema.only(&shared).with("properties", &properties).with("required", &["value"]);
    }
    if schema.raw("properties").is_none() {
        schema.set("properties", &json!({}));
    }
    schema.with("type", "object")
}

/// Returns a tool's name in the characters and at the length that `api` takes. It is idempotent.
pub(super) fn valid_name(name: &str, api: Api) -> String {
    if is_blank(name) {
        return UNNAMED_TOOL.to_owned();
    }
    let (name, is_gemini) = (name.trim(), api == Api::Gemini);
    let is_allowed = |letter| is_plain_character(letter) || (is_gemini && ".:".contains(letter));
    let opens_badly = |first: char| first.is_ascii_digit() || ".:-".contains(first);
    let lead = (is_gemini && name.starts_with(opens_badly)).then_some('_');
    let longest = if is_gemini || api == Api::AnthropicMessages { 128 } else { 64 };
    let letters = lead.into_iter().chain(name.chars()).take(longest);
    letters.map(|letter| if is_allowed(letter) { letter } else { '_' }).collect()
}
