//! Estimates tokens in one pass, without a vocabulary.
//!
//! A byte-pair encoding breaks text where words, numbers and punctuation meet, and inside words
//! that it has seldom seen. So an ASCII character is priced by the one before it and by how far
//! into a run of its kind it stands, and any other character by its script.

use std::sync::LazyLock;
use std::{array, hint};

use super::weights::{self, Cost};
use crate::measure::non_ascii_chars;

/// Stands for every character outside ASCII in the table of pairs.
const NON_ASCII: u8 = 128;
const CLASSES: usize = NON_ASCII as usize + 1;
/// Runs are followed this far. After that their last three places repeat, as groups of digits do.
const RUN_PLACES: u8 = 15;

/// The tokenizer that an estimate is fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Profile {
    O200k,
    Cl100k,
    Cautious,
}

impl Profile {
    pub(super) fn count(self, text: &str) -> u64 {
        static O200K: LazyLock<Tables> =
            LazyLock::new(|| Tables::new(|cost| cost.o200k, |cost| cost.o200k));
        static CL100K: LazyLock<Tables> =
            LazyLock::new(|| Tables::new(|cost| cost.cl100k, |cost| cost.cl100k));
        // Claude counts about a quarter more than either encoding on English and code. On other
        // scripts cl100k is already the dearer one by far.
        static CAUTIOUS: LazyLock<Tables> = LazyLock::new(|| {
            Tables::new(|cost| cost.cl100k * 5 / 4, |cost| cost.cl100k.max(cost.o200k) * 11 / 10)
        });
        match self {
            Self::O200k => O200K.count(text),
            Self::Cl100k => CL100K.count(text),
            Self::Cautious => CAUTIOUS.count(text),
        }
    }
}

/// The class of a character, which decides its cost.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Letter,
    Digit,
    Space,
    Break,
    Mark,
    Control,
    Script,
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::Letter,
        Self::Digit,
        Self::Space,
        Self::Break,
        Self::Mark,
        Self::Control,
        Self::Script,
    ];

    fn of(byte: u8) -> Self {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' => Self::Letter,
            b'0'..=b'9' => Self::Digit,
            b' ' | b'\t' => Self::Space,
            b'\r' | b'\n' => Self::Break,
            NON_ASCII.. => Self::Script,
            _ if byte.is_ascii_punctuation() => Self::Mark,
            _ => Self::Control,
        }
    }
}

/// One profile's lookup tables of costs, laid out so that counting only looks up and adds.
struct Tables {
    pairs: Box<[[Pair; CLASSES]; CLASSES]>,
    /// By [`Pair::run`] plus the place in the run. Its size lets any `u8` index it.
    runs: [u16; 256],
    scripts: Vec<(u32, u16)>,
}

/// The table entry for a character and the one before it.
#[derive(Clone, Copy)]
struct Pair {
    cost: u16,
    /// Where the costs of a run of the character's kind begin.
    run: u8,
    /// All ones if both are of one kind. No processor can predict where words end, so this masks
    /// the place in the run instead of being branched on.
    continues: u8,
}

impl Tables {
    fn new(ascii: fn(Cost) -> u16, script: fn(Cost) -> u16) -> Self {
        let pair = |before: u8, byte: u8| Pair {
            cost: ascii(pair_cost(before, byte)),
            run: Kind::of(byte) as u8 * RUN_PLACES,
            continues: if Kind::of(before) == Kind::of(byte) { u8::MAX } else { 0 },
        };
        let pairs_after = |before| array::from_fn(|byte| pair(before as u8, byte as u8));
        let run = |index: usize| {
            let (kind, place) = (index / usize::from(RUN_PLACES), index % usize::from(RUN_PLACES));
            Kind::ALL.get(kind).map_or(0, |&kind| ascii(run_cost(kind, place)))
        };
        Self {
            pairs: Box::new(array::from_fn(pairs_after)),
            runs: array::from_fn(run),
            scripts: weights::SCRIPTS.iter().map(|&(first, cost)| (first, script(cost))).collect(),
        }
    }

    fn count(&self, text: &str) -> u64 {
        let hundredths = if text.is_ascii() {
            self.sequence_cost(text.bytes().map(usize::from))
        } else {
            self.sequence_cost(text.chars().map(|character| character as usize))
                + non_ascii_chars(text).map(|wide| u64::from(self.script_cost(wide))).sum::<u64>()
        };
        ((hundredths + 50) / 100).max(u64::from(!text.is_empty()))
    }

    fn sequence_cost(&self, code_points: impl Iterator<Item = usize>) -> u64 {
        let (mut hundredths, mut pairs, mut place) = (0, &self.pairs[usize::from(b'\n')], 0);
        for class in code_points.map(|code_point| code_point.min(NON_ASCII.into())) {
            let Pair { cost, run, continues } = pairs[class];
            place = (place + 1) & continues;
            if place == RUN_PLACES {
                hint::cold_path();
                place -= 3;
            }
            hundredths += u64::from(cost + self.runs[usize::from(run + place)]);
            pairs = &self.pairs[class];
        }
        hundredths
    }

    fn script_cost(&self, character: char) -> u16 {
        let ranges_begun = self.scripts.partition_point(|&(first, _)| first <= character.into());
        self.scripts[..ranges_begun].last().map_or(0, |&(_, cost)| cost)
    }
}

fn pair_cost(before: u8, byte: u8) -> Cost {
    use Kind::{Break, Control, Digit, Letter, Mark, Script, Space};
    match (Kind::of(before), Kind::of(byte)) {
        (Letter, Letter) => letters_cost(before, byte),
        (Space, Letter) if byte.is_ascii_uppercase() => weights::CAPITAL_AFTER_SPACE,
        (Space, Letter) => weights::WORD_AFTER_SPACE,
        (Mark, Letter) => weights::WORD_AFTER_MARK,
        (Digit, Letter) => weights::WORD_AFTER_DIGIT,
        (Script, Letter) => weights::WORD_AFTER_SCRIPT,
        (_, Letter) => weights::WORD_OPENING_LINE,
        (Digit, Digit) | (Mark, Break) => weights::FREE,
        (Space, Digit) => weights::NUMBER_AFTER_SPACE,
        (_, Digit) => weights::NUMBER,
        (Mark, Mark) if before == byte => weights::REPEATED_MARK,
        (Mark, Mark) => weights::FURTHER_MARK,
        (Space, Mark) => weights::MARK_AFTER_SPACE,
        (_, Mark) => weights::MARK,
        (Break, Break) | (Space, Space) => weights::BLANK,
        (_, Break) => weights::BREAK,
        (_, Control) => weights::CONTROL,
        (Space, Script) => weights::SCRIPT_AFTER_SPACE,
        (Break, Script) => weights::SCRIPT_OPENING_LINE,
        (_, Space | Script) => weights::FREE,
    }
}

fn letters_cost(before: u8, letter: u8) -> Cost {
    let followers = weights::COMMON_FOLLOWERS[usize::from(before.to_ascii_lowercase() - b'a')];
    if before.is_ascii_lowercase() && letter.is_ascii_uppercase() {
        weights::CASE_CHANGE
    } else if before == letter || followers.as_bytes().contains(&letter.to_ascii_lowercase()) {
        weights::FREE
    } else if letter.is_ascii_uppercase() {
        weights::RARE_CAPITALS
    } else {
        weights::RARE_LETTERS
    }
}

/// Returns the cost of a character at `place`, counted from 0, in a run of one kind.
fn run_cost(kind: Kind, place: usize) -> Cost {
    match (kind, place) {
        (Kind::Letter, 12..) => weights::VERY_LONG_WORD,
        (Kind::Letter, 6..) => weights::LONG_WORD,
        (Kind::Digit, 3 | 6 | 9 | 12) => weights::DIGIT_TRIPLE,
        (Kind::Space, 1) => weights::INDENT,
        _ => weights::FREE,
    }
}
