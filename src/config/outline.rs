//! A tree of a file's keys and strings with their offsets, which deserializing loses.

use std::iter::Peekable;
use std::ops::Range;

use super::syntax;

/// A value in a file, with the key that it stands under.
pub(super) struct Node {
    /// Its key. An item of a list has none.
    pub(super) key: Option<String>,
    /// Where its key begins, or else where it does.
    pub(super) offset: usize,
    /// Where it ends.
    pub(super) end: usize,
    /// Its text, if it is a string.
    pub(super) text: Option<String>,
    pub(super) children: Vec<Node>,
}

impl Node {
    /// Outlines a text whose syntax and depth have been checked.
    pub(super) fn parse(text: &str) -> Self {
        Self::next(text, &mut syntax::tokens(text).peekable())
    }

    pub(super) fn get(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |node, key| {
            node.children.iter().find(|child| child.key.as_deref() == Some(key))
        })
    }

    fn next(text: &str, tokens: &mut Peekable<impl Iterator<Item = Range<usize>>>) -> Self {
        let word = |token: &Range<usize>| &text[token.clone()];
        let mut token = tokens.next().unwrap_or_default();
        let (offset, mut key) = (token.start, None);
        if tokens.next_if(|next| word(next) == ":").is_some() {
            key = Some(unquote(word(&token)).unwrap_or_else(|| word(&token).into()));
            token = tokens.next().unwrap_or_default();
        }
        let mut children = Vec::new();
        if matches!(word(&token), "{" | "[") {
            while tokens.peek().is_some_and(|next| !matches!(word(next), "}" | "]")) {
                children.push(Self::next(text, tokens));
                tokens.next_if(|next| word(next) == ",");
            }
            token = tokens.next().unwrap_or_default();
        }
        Self { key, offset, end: token.end, text: unquote(word(&token)), children }
    }
}

fn unquote(word: &str) -> Option<String> {
    word.starts_with(['"', '\'']).then(|| json5::from_str(word).ok())?
}
