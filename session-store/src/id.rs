//! The ids of agents, accounts and sessions.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smol_str::SmolStr;

use crate::error::Error;
use crate::row::sha256_hex;

/// The longest agent or account id, in bytes.
const MAX_SLUG_LEN: usize = 64;

/// Implements `as_str`, `Debug`, `Display` and the serde traits for a newtype over text. What is
/// read goes through `$read`, so that no stored text skips the type's checks.
macro_rules! text_newtype {
    ($name:ident, $read:expr) => {
        impl $name {
            /// Returns the text as it is stored.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_tuple(stringify!($name)).field(&self.0).finish()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(&self.0)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let read: fn(&str) -> Result<Self, crate::error::Error> = $read;
                read(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use text_newtype;

/// The part of a name that normalising removed. Equality, order and hashes ignore it.
#[derive(Clone)]
pub(crate) struct Lost<T>(Option<Arc<T>>);

impl<T> Lost<T> {
    pub(crate) const NOTHING: Self = Self(None);

    pub(crate) fn new(lost: Option<T>) -> Self {
        Self(lost.map(Arc::new))
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.0.as_deref()
    }
}

impl<T> PartialEq for Lost<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Lost<T> {}

impl<T> PartialOrd for Lost<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Lost<T> {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl<T> Hash for Lost<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// The id of an agent, which has a store of its own. It is always safe as a folder's name.
///
/// ```
/// use turnkeep_session_store::AgentId;
///
/// assert_eq!(AgentId::new("../Night Shift").as_str(), "night-shift");
/// assert_ne!(AgentId::new("Яндекс"), AgentId::new("销售"));
/// assert!(AgentId::parse("销售").is_err());
/// assert_eq!(AgentId::default().as_str(), "main");
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentId(SmolStr, Lost<AgentId>);
text_newtype!(AgentId, |name| Ok(Self::new(name)));

impl AgentId {
    /// Creates an id by reducing any text to at most 64 lowercase letters, digits, `_` and `-`.
    /// Blank text is `main`.
    ///
    /// Case, spaces and ASCII punctuation make no difference. A name that would lose more than
    /// those, by being too long or in another script, ends in a hash of the whole name.
    pub fn new(name: &str) -> Self {
        const HASH_DIGITS: usize = 16;
        let slug = slug(name);
        let folded = slug.as_ref().map_or_else(Self::default, |id| Self(id.into(), Lost::NOTHING));
        if !loses_letters(name) {
            return folded;
        }
        let stem = slug.as_deref().unwrap_or("agent").trim_start_matches(['_', '-']);
        let stem = &stem[..stem.len().min(MAX_SLUG_LEN - HASH_DIGITS - 1)];
        let id = format!("{stem}-{}", &sha256_hex(&fold(name))[..HASH_DIGITS]);
        Self(id.trim_start_matches('-').into(), Lost::new(Some(folded)))
    }

    /// Parses a name that is a valid id already, apart from its case and any space around it.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidAgentId`] if [`new`](Self::new) would have to change anything else.
    pub fn parse(name: &str) -> Result<Self, Error> {
        let id = Self::new(name);
        let is_unchanged = id.as_str().eq_ignore_ascii_case(name.trim());
        if is_unchanged { Ok(id) } else { Err(Error::InvalidAgentId { name: name.into() }) }
    }

    /// Returns the id without its hash, if it has one. OpenClaw and format 0.1 stored the agent
    /// under that.
    pub(crate) fn folded(&self) -> Option<&Self> {
        self.1.get()
    }
}

impl Default for AgentId {
    fn default() -> Self {
        Self(SmolStr::new_static("main"), Lost::NOTHING)
    }
}

impl std::str::FromStr for AgentId {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::parse(name)
    }
}

/// The id of a session, which is the part of a conversation between two resets. It is always safe
/// in a file name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(SmolStr);
text_newtype!(SessionId, Self::parse);

impl SessionId {
    /// Parses a session id, ignoring any space around it. New sessions should use a random UUID.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidSessionId`] if the id is not safe in a file name.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let id = text.trim();
        let is_safe = id.len() <= 128
            && id.starts_with(|first: char| first.is_ascii_alphanumeric())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
            && without_checkpoint_suffix(id).is_none();
        if is_safe { Ok(Self(id.into())) } else { Err(Error::InvalidSessionId { id: text.into() }) }
    }
}

impl std::str::FromStr for SessionId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

pub(crate) fn fold(text: &str) -> String {
    text.trim().to_lowercase()
}

pub(crate) fn account_id(name: &str) -> String {
    // These names are unusable as keys for the JavaScript programs that share the format.
    const RESERVED: [&str; 3] = ["__proto__", "prototype", "constructor"];
    slug(name).filter(|id| !RESERVED.contains(&id.as_str())).unwrap_or_else(|| "default".into())
}

/// Returns whether the name's slug leaves out more than case, spaces and ASCII punctuation, or
/// leaves nothing.
pub(crate) fn loses_letters(name: &str) -> bool {
    let (folded, slug) = (fold(name), slug(name).unwrap_or_default());
    let letters = |text: &str| {
        text.chars()
            .filter(|letter| !letter.is_whitespace() && !letter.is_ascii_punctuation())
            .count()
    };
    letters(&folded) != letters(&slug) || slug.is_empty() != folded.is_empty()
}

fn slug(name: &str) -> Option<String> {
    let is_kept = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '_' | '-');
    let folded = fold(name);
    let is_plain = folded.len() <= MAX_SLUG_LEN
        && folded.starts_with(|first: char| first.is_ascii_alphanumeric());
    // The cut below can leave a final dash. Reading that id back from a key must not lose it.
    let was_cut = folded.len() == MAX_SLUG_LEN && folded.starts_with('_');
    if (is_plain || was_cut) && folded.chars().all(is_kept) {
        return Some(folded);
    }
    let runs: Vec<_> =
        folded.split(|letter| !is_kept(letter)).filter(|run| !run.is_empty()).collect();
    let slug: String = runs.join("-").trim_matches('-').chars().take(MAX_SLUG_LEN).collect();
    (!slug.is_empty()).then_some(slug)
}

pub(crate) fn is_uuid(text: &str) -> bool {
    text.len() == 36
        && text.bytes().enumerate().all(|(index, byte)| match index {
            8 | 13 | 18 | 23 => byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
}

/// Returns what precedes `.checkpoint.<uuid>`.
pub(crate) fn without_checkpoint_suffix(stem: &str) -> Option<&str> {
    let (rest, uuid) = stem.rsplit_once('.')?;
    let (base, marker) = rest.rsplit_once('.')?;
    (!base.is_empty() && marker.eq_ignore_ascii_case("checkpoint") && is_uuid(uuid)).then_some(base)
}
