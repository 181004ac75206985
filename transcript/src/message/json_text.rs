//! Normalises JSON text that JavaScript or a pretty printer wrote.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

const ESCAPE_LENGTH: usize = r"\ud83d".len();

/// Replaces each lone surrogate escape with that of U+FFFD. Offsets do not move.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r"\u"));

    let mut mended = Cow::Borrowed(json);
    let mut pair_end = 0;
    for start in ESCAPE.find_iter(json.as_bytes()) {
        let Some(unit @ 0xD800..=0xDFFF) = escaped_unit(json, start) else { continue };
        let backslashes = json[..start].bytes().rev().take_while(|&byte| byte == b'\\').count();
        if start < pair_end || backslashes % 2 == 1 {
            continue;
        }
        let end = start + ESCAPE_LENGTH;
        if unit < 0xDC00 && matches!(escaped_unit(json, end), Some(0xDC00..=0xDFFF)) {
            pair_end = end + ESCAPE_LENGTH;
        } else {
            mended.to_mut().replace_range(start..end, r"\ufffd");
        }
    }
    mended
}

fn escaped_unit(json: &str, start: usize) -> Option<u16> {
    let digits = json.get(start..start + ESCAPE_LENGTH)?.strip_prefix(r"\u")?;
    u16::from_str_radix(digits, 16).ok()
}

/// Removes the whitespace between the tokens of valid JSON, so that it fits on one line.
pub(crate) fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let mut compact = json.to_owned();
    compact.retain(|character| {
        let keep = in_string || !character.is_ascii_whitespace();
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        keep
    });
    compact
}
