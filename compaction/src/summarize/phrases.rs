//! Finds phrases in text of any script, whatever its case and punctuation.

use std::collections::HashMap;

/// A text as lower-case words, each followed by one space. In a script that is written without
/// spaces, each character is a word.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Words(String);

impl Words {
    pub(crate) fn new(text: &str) -> Self {
        let mut words = String::with_capacity(text.len() + 1);
        let end_word = |words: &mut String| {
            if !words.is_empty() && !words.ends_with(' ') {
                words.push(' ');
            }
        };
        for character in text.chars() {
            if !character.is_alphanumeric() {
                end_word(&mut words);
            } else if is_unspaced(character) {
                end_word(&mut words);
                words.extend([character, ' ']);
            } else {
                words.extend(character.to_lowercase());
            }
        }
        end_word(&mut words);
        Self(words)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator(' ')
    }

    pub(crate) fn count(&self) -> usize {
        self.iter().count()
    }

    pub(crate) fn without(&self, is_dropped: impl Fn(&str) -> bool) -> Self {
        Self(self.iter().filter(|word| !is_dropped(word)).flat_map(|word| [word, " "]).collect())
    }

    pub(crate) fn starts_with(&self, opening: &Self) -> bool {
        self.0.starts_with(&opening.0)
    }

    /// Returns the text from each word on.
    fn tails(&self) -> impl Iterator<Item = &str> {
        let first = Some(self.0.as_str()).filter(|text| !text.is_empty());
        std::iter::successors(first, |tail| after_word(tail).filter(|rest| !rest.is_empty()))
    }
}

fn after_word(text: &str) -> Option<&str> {
    text.bytes().position(|byte| byte == b' ').map(|end| &text[end + 1..])
}

/// A set of phrases, indexed by their first two bytes.
#[derive(Debug)]
pub(crate) struct Phrases(HashMap<[u8; 2], Vec<String>>);

impl Phrases {
    /// Reads lists of phrases with commas between them. A final `*` stands for any ending.
    pub(crate) fn new<'a>(lists: impl IntoIterator<Item = &'a str>) -> Self {
        let mut index: HashMap<_, Vec<String>> = HashMap::new();
        for written in lists.into_iter().flat_map(|list| list.split(',')) {
            let Words(mut phrase) = Words::new(written);
            if written.ends_with('*') {
                phrase.pop();
            }
            if let Some(key) = phrase.as_bytes().first_chunk() {
                index.entry(*key).or_default().push(phrase);
            }
        }
        Self(index)
    }

    /// Returns the place, in words, of the first phrase in `words`.
    pub(crate) fn find(&self, words: &Words) -> Option<usize> {
        words.tails().position(|tail| self.length_at(tail).is_some())
    }

    pub(crate) fn is_in(&self, words: &Words) -> bool {
        self.find(words).is_some()
    }

    pub(crate) fn count(&self, words: &Words) -> usize {
        words.tails().filter(|tail| self.length_at(tail).is_some()).count()
    }

    pub(crate) fn opens(&self, words: &Words) -> bool {
        self.length_at(&words.0).is_some()
    }

    /// Returns `words` without the phrases that it opens with.
    pub(crate) fn strip(&self, words: &Words) -> Words {
        let mut rest = words.0.as_str();
        while let Some(length) = self.length_at(rest) {
            rest = rest[length..].trim_start();
        }
        Words(rest.to_owned())
    }

    /// Returns `words` without any word at which a phrase begins.
    pub(crate) fn remove(&self, words: &Words) -> Words {
        let kept =
            words.iter().zip(words.tails()).filter(|(_, tail)| self.length_at(tail).is_none());
        Words(kept.flat_map(|(word, _)| [word, " "]).collect())
    }

    fn length_at(&self, text: &str) -> Option<usize> {
        let phrases = self.0.get(text.as_bytes().first_chunk()?)?;
        phrases.iter().filter(|phrase| text.starts_with(phrase.as_str())).map(String::len).max()
    }
}

/// Declares sets of phrases that are indexed on first use.
macro_rules! phrases {
    ($($(#[$doc:meta])* $visibility:vis $name:ident = $list:expr;)+) => {$(
        $(#[$doc])*
        $visibility static $name: std::sync::LazyLock<$crate::summarize::phrases::Phrases> =
            std::sync::LazyLock::new(|| $crate::summarize::phrases::Phrases::new([$list]));
    )+};
}
pub(crate) use phrases;

/// Returns whether the character is Thai, Lao, Burmese, Khmer, kana or Han.
pub(crate) fn is_unspaced(character: char) -> bool {
    matches!(
        character,
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
    )
}
