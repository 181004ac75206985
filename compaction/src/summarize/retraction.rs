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
    /// Before a cue, these turn it into its opposite, as in "Don't forget what I said."
    NEGATION = "not, t, dont, never, no, nicht, n, ne, não, non, niet, не, 别, 不, 没";
    /// The words of a rule that do not say what it is about.
    FRAME = "always, never, please, don, t, do, m, s, re, ve, no, from now on, without, said, \
        told, say, rule*, actually, want, need, forget, ignore, changed, mind, longer, anymore, appl*, \
        disregard, drop, cancel, withdraw, earlier, previous, take, back, scratch";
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
    let words = Words::new(retraction);
    let (named, subject) = (topics(&words), topics(&Words::new(rule)));
    let percent = 100 * named.intersection(&subject).count() / subject.len().max(1);
    let cue = ENDS_A_RULE.find(&words).or(CHANGE_OF_MIND.find(&words));
    let is_meant = cue.is_some_and(|cue| NEGATION.find(&words).is_none_or(|place| place >= cue));
    // To end a rule in error loses it, so the sentence must speak of that rule and nothing else.
    if is_meant && percent >= 50 && named.is_subset(&subject) {
        return Some(Bearing::Ends(percent));
    }
    (percent >= 50 || (is_meant && named.is_empty() && ENDS_A_RULE.is_in(&words)))
        .then_some(Bearing::Qualifies)
}

fn topics(words: &Words) -> HashSet<String> {
    let topical = Language::of(words).map_or_else(|| words.clone(), |known| known.topical(words));
    let stem = |word: &str| {
        let bare = ["ing", "s"].iter().find_map(|ending| word.strip_suffix(ending));
        bare.unwrap_or(word).chars().take(STEM_CHARS).collect()
    };
    FRAME.remove(&topical).iter().map(stem).collect()
}
