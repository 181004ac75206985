//! Validation of log names, so that whatever one backend holds, any other can.

use crate::Error;

/// The longest file name that common file systems take, in bytes.
const MAX_PART: usize = 255;

/// Checks that a log's name is a relative path that stays inside the agent's folder.
///
/// A [`Backend`](crate::Backend) calls this on each log's name that it is given.
///
/// # Errors
///
/// [`Error::InvalidName`] if the name is not such a path, is not portable, or could be that of a
/// store, a lock or a file in a hidden folder.
pub fn check_log_name(name: &str) -> Result<(), Error> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && part.len() <= MAX_PART;
    let has_odd_character = name.contains(['\0', '\\']) || (cfg!(windows) && name.contains(':'));
    let in_hidden_folder = name.starts_with('.') && name.contains('/');
    let is_reserved = in_hidden_folder || name.ends_with(".lock") || name == "sessions.json";
    let is_valid = name.split('/').all(is_plain) && !has_odd_character && !is_reserved;
    if is_valid { Ok(()) } else { Err(Error::InvalidName { name: name.to_owned() }) }
}
