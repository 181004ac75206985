//! Finds, without a model, the sentences in which a user takes back a rule, and the rule that each is about.

use std::collections::HashSet;

use crate::summarize::cues::LONGEST_CHARS;
use crate::summarize::lexicon::Language;
use crate::summarize::own_words::OwnWords;
use crate::summarize::phrases::{Words, phrases};
use crate::text::char_count;

/// Words are compared by this many letters, so that their endings do not matter.
const STEM_CHARS: usize = 5;

phrases! {
    /// These end an earlier rule, even if they do not say which.
    ENDS_A_RULE = "forget what i, ignore what i, disregard what i, never mind what i, \
        forget that rule, forget the rule, forget my rule, ignore that rule, ignore the rule, \
        ignore my rule, ignore my earlier, ignore my previous, disregard my, drop that rule, \
        drop the rule, cancel that rule, cancel the rule, no longer appl*, i withdraw, \
        i take back what, vergiss was ich, olvida lo que, oublie ce que, esquece o que, \
        dimentica quello che, vergeet wat ik, забудь что я, 忘掉我, 忘了我";
    /// These end whatever they go on to name.
    CHANGE_OF_MIND = "changed my mind, change of mind, scratch that, i take that back, \
        i take it back, on second thought*, anders überlegt, cambié de opinión, \
        cambiado de opinión, changé d avis, mudei de ideia, cambiato idea, передумал*, 改变主意";
    /// These may end a rule on the same subject, or may only tell of something.
    CHANGE = "no longer, any more, anymore, after all, never mind about, forget about, \
        nicht mehr, ya no, não mais, niet meer, больше не, 不再, 不用再";
    /// The words of a rule that do not say what it is about.
    FRAME = "always, never, please, don, t, do, m, s, re, ve, no, from now on, without, said, \
        told, say, rule*, actually, want, need, forget, ignore, changed, mind, longer, anymore";
}

/// What a retraction does to one rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Bearing {
    /// It may be about the rule, and the model must judge that.
    Qualifies,
    /// It names the rule, with this percentage of the rule's words.
    Ends(usize),
}

/// Returns the user's own sentences that may take a rule back.
pub(crate) fn retractions(message: &str) -> Vec<&str> {
    let own = OwnWords::unpasted(message);
    let found = own.sentences().filter(|sentence| {
        let words = Words::new(sentence.own);
        [&ENDS_A_RULE, &CHANGE_OF_MIND, &CHANGE].iter().any(|cues| cues.is_in(&words))
            && !sentence.own.ends_with(['?', '？'])
    });
    let texts = found.map(|sentence| &message[sentence.range]);
    texts.filter(|text| char_count(text) <= LONGEST_CHARS && !text.contains('\n')).collect()
}

/// Returns what a retraction does to a rule, or `None` if it is about something else.
pub(crate) fn bearing(retraction: &str, rule: &str) -> Option<Bearing> {
    let (words, topics) = (Words::new(retraction), topics(&Words::new(rule)));
    let named = self::topics(&words).intersection(&topics).count();
    let percent = 100 * named / topics.len().max(1);
    match (ENDS_A_RULE.is_in(&words), CHANGE_OF_MIND.is_in(&words)) {
        (true, _) if percent >= 50 => Some(Bearing::Ends(percent)),
        (_, true) if percent == 100 => Some(Bearing::Ends(percent)),
        (true, _) => Some(Bearing::Qualifies),
        _ => (percent >= 50).then_some(Bearing::Qualifies),
    }
}

fn topics(words: &Words) -> HashSet<String> {
    let topical = Language::of(words).map_or_else(|| words.clone(), |known| known.topical(words));
    let stem = |word: &str| {
        let bare = ["ing", "s"].iter().find_map(|ending| word.strip_suffix(ending));
        bare.unwrap_or(word).chars().take(STEM_CHARS).collect()
    };
    FRAME.remove(&topical).iter().map(stem).collect()
}
