//! Tells a misspelt or misplaced key of ours from a key that only OpenClaw reads.

use std::sync::LazyLock;

use super::keys::{self, ANY, Shape};
use super::outline::Node;

/// A key's path, as its steps from the top of the file.
type Place = Vec<&'static str>;

static PLACES: LazyLock<Vec<(Place, Shape)>> = LazyLock::new(keys::places);

/// Keys of ours that could as well name some other setting, today or in a later OpenClaw. One of
/// these is taken for misplaced only if it is one level from its place, or holds its own keys.
#[rustfmt::skip]
const COMMON_NAMES: &[&str] = &[
    "agents", "allow", "auth", "config", "cron", "default", "defaults", "deny", "direct", "dm",
    "entries", "every", "group", "id", "list", "maxBytes", "maxChars", "maxRetries", "memory",
    "mode", "model", "order", "plugins", "profiles", "prompt", "provider", "scope", "session",
    "store", "systemPrompt", "thread", "timeoutSeconds", "tools",
];

/// Suffixes that are easily added to the name of a duration, left off it, or swapped.
const TIME_UNITS: [&str; 8] = ["ms", "seconds", "secs", "minutes", "mins", "hours", "hour", "days"];

/// The length from which a name with two typos is still unlike any other word.
const LONG_NAME: usize = 8;

/// Returns the key that an unknown key was probably meant to be, or `None` if it is not ours.
///
/// `place` and `shape` are those of the object that holds the key.
pub(super) fn meant(
    place: &[&'static str],
    shape: Shape,
    key: &str,
    value: &Node,
) -> Option<String> {
    let (mut place, mut shape) = (place.to_vec(), shape);
    // A dotted key is followed as if it were nested, up to its first unknown part.
    for name in key.split('.') {
        let (step, inner) = match shape.step(name) {
            Some(known) => known,
            None if belongs_to_openclaw(&place, name) => return None,
            None => match misspelt(shape, name) {
                Some(near) => near,
                None => return misplaced(&place, name, value),
            },
        };
        place.push(step);
        shape = inner;
    }
    let form = if key.contains('.') { ", written as nested objects" } else { "" };
    Some(format!("{}{form}", show(&place)))
}

/// Returns whether this is a key of OpenClaw's that the rules below would take for ours.
fn belongs_to_openclaw(place: &[&str], name: &str) -> bool {
    match place {
        ["agents", "defaults"] => matches!(name, "model" | "timeoutSeconds" | "tools"),
        // An agent may override any of the defaults.
        ["agents", "list" | "entries", ANY] => {
            name == "memory"
                || PLACES.iter().any(|(known, _)| known[..] == ["agents", "defaults", name])
        }
        _ => false,
    }
}

/// Returns the object's own key that is nearest to `name`, if any is near.
fn misspelt(shape: Shape, name: &str) -> Option<(&'static str, Shape)> {
    let name = fold(name);
    let near = shape.steps().into_iter().filter_map(|(key, inner)| {
        let folded = fold(key);
        let distance = typos(&name, &folded).or((stem(&name) == stem(&folded)).then_some(1))?;
        Some((distance, key, inner))
    });
    near.min_by_key(|(distance, ..)| *distance).map(|(_, key, inner)| (key, inner))
}

/// Returns the keys of this name in other objects that are fewest steps away.
fn misplaced(place: &[&str], name: &str, value: &Node) -> Option<String> {
    let name = fold(name);
    let found = PLACES.iter().filter_map(|(known, shape)| {
        // Nearly every object of OpenClaw's can have a switch, so a stray one points nowhere.
        let (key, parent) =
            known.split_last().filter(|(key, _)| ![ANY, "enabled"].contains(key))?;
        let (folded, is_common) = (fold(key), COMMON_NAMES.contains(key));
        let typos = typos(&name, &folded)
            .filter(|typos| *typos == 0 || (!is_common && folded.len() >= LONG_NAME))?;
        let shared = parent.iter().zip(place).take_while(|(left, right)| left == right).count();
        let steps = parent.len() + place.len() - 2 * shared;
        let is_meant = !is_common || steps == 1 || holds_a_key_of(*shape, value);
        is_meant.then_some(((typos, steps), known))
    });
    let found: Vec<_> = found.collect();
    let best = found.iter().map(|(rank, _)| rank).min()?;
    let nearest = found.iter().filter(|(rank, _)| rank == best);
    Some(nearest.map(|(_, known)| show(known)).collect::<Vec<_>>().join(" or "))
}

fn holds_a_key_of(shape: Shape, value: &Node) -> bool {
    let mut keys = value.children.iter().filter_map(|child| child.key.as_deref());
    matches!(shape, Shape::Object(_))
        && keys.any(|key| !COMMON_NAMES.contains(&key) && shape.step(key).is_some())
}

/// Returns the edit distance of two folded names, if it is small for a key of this length.
fn typos(name: &str, key: &str) -> Option<usize> {
    let limit = if key.len() < LONG_NAME { 1 } else { 2 };
    let is_comparable = name.chars().count().abs_diff(key.len()) <= limit;
    is_comparable.then(|| strsim::osa_distance(name, key)).filter(|typos| *typos <= limit)
}

/// Returns a name in lower case, without separators.
fn fold(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' '], "")
}

/// Returns a folded name without its unit of time, or the ending of `entry` or `entries`.
fn stem(name: &str) -> &str {
    let mut endings = TIME_UNITS.into_iter().chain(["ies", "y"]);
    endings.find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}

fn show(place: &[&str]) -> String {
    format!("`{}`", place.join(".").replace("list.*", "list[]").replace(ANY, "<name>"))
}
