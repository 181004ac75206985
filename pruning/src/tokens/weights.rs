//! The token cost of each feature of a text.
//!
//! Its 53 weights for each encoding were fitted by non-negative least squares on relative error. A
//! ridge term pulls them towards plausible values, undercounts weigh more, and the aim is 1.5%
//! high. The data were a corpus of 120 texts and, at lower weight, about 400 excerpts of message
//! catalogues, code, logs and documentation, counted with gpt-tokenizer. The corpus has ten texts
//! each of English, code, JSON, logs, base64, hex, Arabic, Chinese, Japanese, Russian, Hindi and
//! emoji.
//!
//! | Profile | Scored on | Mean error | 95th percentile | Lowest ratio |
//! | --- | --- | --- | --- | --- |
//! | `o200k` | The corpus, as fitted | 4.4% | 11.6% | 0.80 |
//! | | The corpus, ten-fold cross-validation | 5.1% | 14.5% | 0.79 |
//! | | The corpus, each source held out whole | 7.4% | 22.3% | 0.73 |
//! | | The other excerpts, ten-fold | 6.1% | 18.7% | 0.69 |
//! | `cl100k` | The corpus, as fitted | 4.0% | 11.7% | 0.89 |
//! | | The corpus, ten-fold cross-validation | 4.6% | 12.9% | 0.86 |
//! | | The corpus, each source held out whole | 5.4% | 13.2% | 0.83 |
//! | | The other excerpts, ten-fold | 5.8% | 18.3% | 0.76 |
//!
//! Expect the "held out whole" rows on text from a new source: there `o200k` can be a quarter low.
//! Traditional Chinese, Bulgarian, Italian and Finnish come out 10 to 20% low. A script without a
//! weight costs about a token for each byte. The default profile was not fitted, since Claude's
//! tokenizer is not public.

/// A cost in hundredths of a token under each encoding.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub(super) o200k: u16,
    pub(super) cl100k: u16,
}

const fn cost(o200k: u16, cl100k: u16) -> Cost {
    Cost { o200k, cl100k }
}

pub(super) const FREE: Cost = cost(0, 0);
/// A small letter after a space.
pub(super) const WORD_AFTER_SPACE: Cost = cost(88, 91);
/// A capital after a space.
pub(super) const CAPITAL_AFTER_SPACE: Cost = cost(108, 116);
/// A letter that opens a line.
pub(super) const WORD_OPENING_LINE: Cost = cost(173, 187);
/// A letter after punctuation, which often shares its token.
pub(super) const WORD_AFTER_MARK: Cost = cost(41, 52);
/// A letter after a digit.
pub(super) const WORD_AFTER_DIGIT: Cost = cost(108, 93);
/// A letter after a character outside ASCII.
pub(super) const WORD_AFTER_SCRIPT: Cost = cost(16, 27);
/// A capital after a small letter.
pub(super) const CASE_CHANGE: Cost = cost(61, 74);
/// Two letters that seldom meet in English or code.
pub(super) const RARE_LETTERS: Cost = cost(62, 94);
/// Two letters that seldom meet, where the second is a capital.
pub(super) const RARE_CAPITALS: Cost = cost(106, 94);
/// Each letter of a word from the seventh to the twelfth.
pub(super) const LONG_WORD: Cost = cost(5, 3);
/// Each letter of a word after the twelfth.
pub(super) const VERY_LONG_WORD: Cost = cost(12, 12);
/// The first digit of a number.
pub(super) const NUMBER: Cost = cost(106, 109);
/// The first digit after a space, which a number never absorbs.
pub(super) const NUMBER_AFTER_SPACE: Cost = cost(238, 258);
/// Each further group of three digits.
pub(super) const DIGIT_TRIPLE: Cost = cost(72, 78);
/// The first of a run of punctuation.
pub(super) const MARK: Cost = cost(96, 76);
/// The first of a run of punctuation after a space.
pub(super) const MARK_AFTER_SPACE: Cost = cost(132, 125);
/// Punctuation after other punctuation.
pub(super) const FURTHER_MARK: Cost = cost(28, 28);
/// Punctuation that repeats, as in a ruled line.
pub(super) const REPEATED_MARK: Cost = cost(6, 7);
/// A line break, unless punctuation absorbs it.
pub(super) const BREAK: Cost = cost(115, 110);
/// The second space of a run.
pub(super) const INDENT: Cost = cost(70, 73);
/// Each further space or line break.
pub(super) const BLANK: Cost = cost(3, 3);
/// A control character.
pub(super) const CONTROL: Cost = cost(101, 100);
/// A space before a character outside ASCII.
pub(super) const SCRIPT_AFTER_SPACE: Cost = cost(0, 10);
/// A character outside ASCII that opens a line.
pub(super) const SCRIPT_OPENING_LINE: Cost = cost(86, 0);

// Outside ASCII each character has the cost of its script.
const SYMBOL: Cost = cost(80, 80);
const ACCENTED_LATIN: Cost = cost(89, 159);
const GREEK: Cost = cost(42, 105);
const RARE_CYRILLIC: Cost = cost(108, 172);
const CAPITAL_CYRILLIC: Cost = cost(71, 63);
const CYRILLIC: Cost = cost(24, 45);
const CAUCASIAN: Cost = cost(33, 203);
const HEBREW: Cost = cost(51, 113);
const ARABIC: Cost = cost(35, 83);
const RARE_ARABIC: Cost = cost(46, 80);
const DEVANAGARI: Cost = cost(35, 121);
const BENGALI: Cost = cost(40, 137);
const INDIC: Cost = cost(43, 183);
const SOUTH_EAST_ASIAN: Cost = cost(57, 186);
const THAI: Cost = cost(39, 94);
const VIETNAMESE: Cost = cost(5, 39);
const JOINER: Cost = cost(62, 170);
const PICTOGRAPH: Cost = cost(189, 200);
const BOX_DRAWING: Cost = cost(48, 71);
const WIDE_PUNCTUATION: Cost = cost(60, 60);
const HIRAGANA: Cost = cost(84, 116);
const KATAKANA: Cost = cost(48, 81);
const HAN: Cost = cost(71, 108);
const HANGUL: Cost = cost(66, 109);
const VARIATION_SELECTOR: Cost = cost(78, 101);
const EMOJI: Cost = cost(199, 299);

// A script that the encodings hardly know falls apart into the bytes of its UTF-8.
const TWO_BYTES: Cost = cost(200, 200);
const THREE_BYTES: Cost = cost(263, 260);
const FOUR_BYTES: Cost = cost(401, 398);

/// The first code point of each range, in order. A range ends where the next begins.
pub(super) const SCRIPTS: &[(u32, Cost)] = &[
    (0x0080, SYMBOL),
    (0x00C0, ACCENTED_LATIN),
    (0x0250, TWO_BYTES),
    (0x0370, GREEK),
    (0x0400, RARE_CYRILLIC),
    (0x0410, CAPITAL_CYRILLIC),
    (0x0430, CYRILLIC),
    (0x0452, RARE_CYRILLIC),
    (0x0530, CAUCASIAN),
    (0x0590, HEBREW),
    (0x0600, ARABIC),
    (0x064B, RARE_ARABIC),
    (0x0700, TWO_BYTES),
    (0x0800, THREE_BYTES),
    (0x0900, DEVANAGARI),
    (0x0980, BENGALI),
    (0x0A00, INDIC),
    (0x0B00, THREE_BYTES),
    (0x0B80, INDIC),
    (0x0D80, SOUTH_EAST_ASIAN),
    (0x0E00, THAI),
    (0x0E80, THREE_BYTES),
    (0x1000, SOUTH_EAST_ASIAN),
    (0x10A0, CAUCASIAN),
    (0x1100, THREE_BYTES),
    (0x1780, SOUTH_EAST_ASIAN),
    (0x1800, THREE_BYTES),
    (0x1E00, VIETNAMESE),
    (0x1F00, THREE_BYTES),
    (0x2000, JOINER),
    (0x2010, SYMBOL),
    (0x2070, PICTOGRAPH),
    (0x2500, BOX_DRAWING),
    (0x25A0, PICTOGRAPH),
    (0x2C00, THREE_BYTES),
    (0x3000, WIDE_PUNCTUATION),
    (0x3040, HIRAGANA),
    (0x30A0, KATAKANA),
    (0x3100, THREE_BYTES),
    (0x4E00, HAN),
    (0xA000, THREE_BYTES),
    (0xAC00, HANGUL),
    (0xD7B0, THREE_BYTES),
    (0xFE00, VARIATION_SELECTOR),
    (0xFE10, THREE_BYTES),
    (0xFF00, WIDE_PUNCTUATION),
    (0xFF21, THREE_BYTES),
    (0x10000, FOUR_BYTES),
    (0x1F000, EMOJI),
    (0x1FB00, FOUR_BYTES),
];

/// For each letter from `a` to `z`, those that commonly follow it in English and in code.
#[rustfmt::skip]
pub(super) const COMMON_FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwy", "aeiloruy", "aefhiklorstu", "adeiopsu", "acdefgilmnpqrstvwxy",
    "aefgilnoru", "ehinru", "aeiortu", "abcdefglmnoprstvxz", "e",
    "eis", "adefilostuy", "abeilopsu", "acdefgiklnopstuvy", "bcdfgiklmnoprstuvw",
    "aeiloprstuy", "u", "acdegikmnorstuy", "acehilopstuvy", "adehiloprstuy",
    "abcdefgilmnprstu", "aei", "aehinor", "ept", "nopst",
    "e",
];
