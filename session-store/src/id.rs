//! The ids of agents, accounts and sessions.

use smol_str::SmolStr;

use crate::error::Error;

/// Gives a newtype over text its `as_str`, `Display` and serde traits. What is read goes through
/// `$read`, so that no stored text skips the type's checks.
macro_rules! text_newtype {
    ($name:ident, $read:expr) => {
        impl $name {
            /// The text as it is stored.
            pub fn as_str(&self) -> &str {
                &self.0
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

/// Names an agent, which has a store of its own. It is always safe as a folder's name.
///
/// ```
/// use turnkeep_session_store::AgentId;
///
/// assert_eq!(AgentId::new("../Night Shift").as_str(), "night-shift");
/// assert_eq!(AgentId::default().as_str(), "main");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentId(SmolStr);
text_newtype!(AgentId, |name| Ok(Self::new(name)));

impl AgentId {
    /// Reduces any text to at most 64 lowercase letters, digits, `_` and `-`. Nothing left means `main`.
    pub fn new(name: &str) -> Self {
        slug(name).map_or_else(Self::default, |slug| Self(slug.into()))
    }
}

impl Default for AgentId {
    fn default() -> Self {
        Self(SmolStr::new_static("main"))
    }
}

/// Names one stretch of a conversation, from a reset to the next. It is always safe in a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(SmolStr);
text_newtype!(SessionId, Self::parse);

impl SessionId {
    /// Checks an id, less any space around it. New sessions should use a random UUID.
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

fn slug(name: &str) -> Option<String> {
    const MAX_LEN: usize = 64;
    let is_kept = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '_' | '-');
    let folded = fold(name);
    let is_plain =
        folded.len() <= MAX_LEN && folded.starts_with(|first: char| first.is_ascii_alphanumeric());
    // The cut below can leave a final dash. Reading that id back from a key must not lose it.
    let was_cut = folded.len() == MAX_LEN && folded.starts_with('_');
    if (is_plain || was_cut) && folded.chars().all(is_kept) {
        return Some(folded);
    }
    let runs: Vec<_> =
        folded.split(|letter| !is_kept(letter)).filter(|run| !run.is_empty()).collect();
    let slug: String = runs.join("-").trim_matches('-').chars().take(MAX_LEN).collect();
    (!slug.is_empty()).then_some(slug)
}

pub(crate) fn is_uuid(text: &str) -> bool {
    text.len() == 36
        && text.bytes().enumerate().all(|(index, byte)| match index {
            8 | 13 | 18 | 23 => byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
}

/// What precedes `.checkpoint.<uuid>`.
pub(crate) fn without_checkpoint_suffix(stem: &str) -> Option<&str> {
    let (rest, uuid) = stem.rsplit_once('.')?;
    let (base, marker) = rest.rsplit_once('.')?;
    (!base.is_empty() && marker.eq_ignore_ascii_case("checkpoint") && is_uuid(uuid)).then_some(base)
}
