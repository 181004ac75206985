//! Judges whether a summariser's reply is a summary at all.
//!
//! No model is at hand, so the evidence is the reply's voice, its form, and the words that it
//! shares with the history. A refusal in words that the lexicon lacks still fails, because it
//! neither reports on a conversation nor shares its words.

use std::collections::HashSet;

use crate::carry::rules::claim_of;
use crate::error::Flaw;
use crate::summarize::extractive::LABEL;
use crate::summarize::lexicon::{
    ABBREVIATION, CHAT_OPENING, Language, REFUSAL, REPORT, REPORT_OPENING, SECTION, SUMMARY,
};
use crate::summarize::own_words::OwnWords;
use crate::summarize::phrases::{Words, is_unspaced};
use crate::summarize::quote::{Quote, Speaker};
use crate::text::head;

/// How a reply opens that writes the record's next line, or calls a tool.
const NEXT_MESSAGE: [&str; 6] =
    ["{\"from\"", "assistant:", "<tool_call", "<function", "[tool_calls]", "<|"];
const OPENING_SENTENCES: usize = 3;
const LONGEST_TITLE_WORDS: usize = 6;
/// Words are compared by their beginnings, so that inflections match.
const STEM_CHARS: u64 = 5;
/// Below this many terms, a report may be all paraphrase.
const TERSE_TERMS: usize = 25;
/// From this many terms, a text in another language is too long for a stock refusal.
const TRANSLATED_TERMS: usize = 16;
/// How much of each message, and how many messages, tell the history's language.
const SAMPLE_CHARS: u64 = 300;
const SAMPLE_MESSAGES: usize = 20;

/// Checks that `reply` is a summary of `history`, which includes any earlier summary that it folds
/// in. The reply may still have its rule lines.
pub(crate) fn check_summary<'a>(
    reply: &str,
    history: impl IntoIterator<Item = &'a Quote>,
) -> Result<(), Flaw> {
    let prose: Vec<&str> = reply.lines().filter(|line| claim_of(line).is_none()).collect();
    let prose = prose.join("\n");
    let prose = unwrapped(prose.trim());
    if !prose.contains(char::is_alphanumeric) {
        return Err(Flaw::Blank);
    }
    // Excerpts speak in the voices of the chat.
    if prose.starts_with(LABEL) {
        return Ok(());
    }
    let history: Vec<&Quote> = history.into_iter().collect();
    let reading = Reading::new(prose);
    if reading.refuses() {
        Err(Flaw::Refusal)
    } else if reading.continues(&history) {
        Err(Flaw::Continuation)
    } else if !reading.is_about(&history) {
        Err(Flaw::Unrelated)
    } else {
        Ok(())
    }
}

/// Takes off a model's reasoning, and a code fence around the whole.
fn unwrapped(reply: &str) -> &str {
    let answer = reply.strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    let answer = answer.map_or(reply, |(_, answer)| answer.trim());
    let fenced = answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    fenced.and_then(|rest| rest.split_once('\n')).map_or(answer, |(_, inner)| inner.trim())
}

/// How a sentence stands to the conversation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Voice {
    /// "The user asked about beans."
    Report,
    /// "I can't help with that."
    Refusal,
    /// "Shall I order them for you?"
    Chat,
    /// "Beans need water."
    Plain,
}

/// What a reply's wording shows.
struct Reading<'a> {
    text: &'a str,
    words: Words,
    language: Option<&'static Language>,
    /// Each sentence that is not a title, after any "Here is the summary:".
    sentences: Vec<(Voice, Words)>,
    is_announced: bool,
    has_sections: bool,
}

impl<'a> Reading<'a> {
    fn new(text: &'a str) -> Self {
        let words = Words::new(text);
        let language = Language::of(&words);
        let own = OwnWords::unquoted(text);
        let mut sentences = Vec::new();
        let mut is_announced = false;
        for (index, sentence) in own.sentences().enumerate() {
            let said = ABBREVIATION.remove(&Words::new(sentence.own));
            if index < OPENING_SENTENCES && announces(sentence.own, &said) {
                sentences.clear();
                is_announced = true;
            } else if !sentence.own.starts_with('#') {
                sentences.push((voice(sentence.own, &said, language), said));
            }
        }
        let titles: Vec<Words> = text.lines().filter_map(title).collect();
        let has_sections = match language {
            Some(language) if language.is_english() => {
                titles.iter().any(|title| SECTION.opens(title))
            }
            _ => titles.len() > 1 || titles.iter().any(|title| SECTION.opens(title)),
        };
        Self { text, words, language, sentences, is_announced, has_sections }
    }

    fn count(&self, wanted: Voice) -> usize {
        self.sentences.iter().filter(|(voice, _)| *voice == wanted).count()
    }

    fn is_laid_out(&self) -> bool {
        self.has_sections || self.is_announced
    }

    /// Returns whether the reply presents itself as an account of a conversation.
    fn is_report(&self) -> bool {
        (self.is_laid_out() && !self.sentences.is_empty())
            || self.count(Voice::Report) > 0
            || REPORT_OPENING.opens(&self.words)
    }

    fn refuses(&self) -> bool {
        let is_refusal = |(voice, _): &&(Voice, Words)| *voice == Voice::Refusal;
        let refused: usize =
            self.sentences.iter().filter(is_refusal).map(|(_, said)| said.count()).sum();
        let all: usize = self.sentences.iter().map(|(_, said)| said.count()).sum();
        if self.is_laid_out() {
            return refused * 3 > all;
        }
        let mut opening = self
            .sentences
            .iter()
            .take(OPENING_SENTENCES)
            .take_while(|(voice, _)| *voice != Voice::Report);
        opening.any(|sentence| is_refusal(&sentence))
            || refused * 2 > all
            || self.sentences.iter().filter(is_refusal).any(|(_, said)| SUMMARY.is_in(said))
    }

    fn continues(&self, history: &[&Quote]) -> bool {
        let opening = head(self.text, 16).to_lowercase();
        // A last colon leads up to a tool call.
        let leads_on =
            self.text.ends_with([':', '：']) && self.sentences.len() <= OPENING_SENTENCES;
        if leads_on || NEXT_MESSAGE.iter().any(|mark| opening.starts_with(mark)) {
            return true;
        }
        if self.is_laid_out() && !self.sentences.is_empty() {
            return false;
        }
        let is_chat = |sentence: Option<&(Voice, Words)>| {
            sentence.is_some_and(|(voice, _)| *voice == Voice::Chat)
        };
        let (chat, reports) = (self.count(Voice::Chat), self.count(Voice::Report));
        let greets = self.sentences.first().is_some_and(|(_, said)| CHAT_OPENING.opens(said));
        let is_chatty = is_chat(self.sentences.first())
            || (reports == 0
                && (is_chat(self.sentences.last()) || chat * 2 > self.sentences.len()));
        (is_chatty && chat > reports)
            || (greets && reports == 0)
            || (!self.is_report() && self.repeats_a_reply(history))
    }

    /// Returns whether this is one of the assistant's replies over again, numbers aside.
    fn repeats_a_reply(&self, history: &[&Quote]) -> bool {
        let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
        let words = self.words.without(is_number);
        let reach = self.text.len() as u64 * 2;
        let mut replies = history.iter().filter(|quote| quote.from == Speaker::Assistant);
        replies.any(|reply| {
            Words::new(head(&reply.text, reach)).without(is_number).starts_with(&words)
        })
    }

    fn is_about(&self, history: &[&Quote]) -> bool {
        let topical = self.language.map(|language| language.topical(&self.words));
        let said = terms(topical.as_ref().unwrap_or(&self.words));
        // A word in a script without spaces makes about two terms.
        let length =
            said.len() - said.iter().filter(|term| term.starts_with(is_unspaced)).count() / 2;
        let is_report = self.is_report();
        if is_report && length < TERSE_TERMS {
            return true;
        }
        // A report needs only to touch the history. Other text must be made of it, and the more so
        // the more words the history has, since any text shares some with a long one.
        let needed = |known: usize| match is_report {
            true => (said.len() / 6).min(known / 20).max(1),
            false => {
                let percent = (20 + known / 40).min(55);
                let at_least = if said.len() > 2 { 2 } else { 1 };
                (said.len() * percent).div_ceil(100).min(known / 3).max(at_least)
            }
        };
        let mut known = HashSet::new();
        for quote in history {
            let sender = quote.sender.as_deref().unwrap_or_default();
            known.extend(
                [sender, &quote.text].into_iter().flat_map(|text| terms(&Words::new(text))),
            );
        }
        let shared: Vec<&String> = said.iter().filter(|term| known.contains(*term)).collect();
        if shared.len() >= needed(known.len()) {
            return true;
        }
        // A translation shares only names and numbers, if those.
        self.may_be_translated(history)
            && (is_report
                || length >= TRANSLATED_TERMS
                || shared.len() > 1
                || shared.iter().any(|term| term.len() > 2 && term.parse::<u32>().is_ok()))
    }

    fn may_be_translated(&self, history: &[&Quote]) -> bool {
        let spoken = history.iter().filter(|quote| {
            matches!(quote.from, Speaker::User | Speaker::Assistant | Speaker::EarlierSummary)
        });
        let sample: Vec<&str> = spoken
            .rev()
            .take(SAMPLE_MESSAGES)
            .map(|quote| head(&quote.text, SAMPLE_CHARS))
            .collect();
        self.language.is_none() || self.language != Language::of(&Words::new(&sample.join(" ")))
    }
}

/// Returns whether a sentence says that the summary follows.
fn announces(sentence: &str, said: &Words) -> bool {
    let refuses_it = || REFUSAL.is_in(said) && !said.iter().any(|word| word == "here");
    sentence.trim_end_matches('*').ends_with([':', '：']) && SUMMARY.is_in(said) && !refuses_it()
}

/// Returns a sentence's voice, which its first telling word decides.
fn voice(sentence: &str, said: &Words, language: Option<&Language>) -> Voice {
    // A summary may list open questions.
    let is_question = sentence.ends_with(['?', '？', '؟'])
        && !sentence.starts_with(['-', '*'])
        && !sentence.contains([':', '：']);
    let is_labelled = sentence.contains(':') && REPORT_OPENING.opens(said) && !SUMMARY.opens(said);
    let report = if is_labelled { Some(0) } else { REPORT.find(said).filter(|_| !is_question) };
    let refusal = REFUSAL.find(said);
    let chat = language.and_then(|language| language.chat.find(said));
    match report {
        Some(at) if [refusal, chat].into_iter().flatten().all(|other| at <= other) => Voice::Report,
        _ if refusal.is_some() => Voice::Refusal,
        _ if chat.is_some() || is_question => Voice::Chat,
        _ => Voice::Plain,
    }
}

/// Returns the words of a heading, or of a label such as "Goal:".
fn title(line: &str) -> Option<Words> {
    let line = line.trim().trim_start_matches(['-', ' ']);
    let title = match line.split_once([':', '：']) {
        Some((label, _)) => label,
        None if line.starts_with('#') || (line.starts_with("**") && line.ends_with("**")) => line,
        None => return None,
    };
    Some(Words::new(title)).filter(|words| (1..=LONGEST_TITLE_WORDS).contains(&words.count()))
}

/// Returns the stems of the words, and in scripts without spaces each pair of characters.
fn terms(words: &Words) -> HashSet<String> {
    let mut terms = HashSet::new();
    let mut previous = "";
    for word in words.iter() {
        if word.starts_with(is_unspaced) {
            if previous.starts_with(is_unspaced) {
                terms.insert(format!("{previous}{word}"));
            }
        } else if word.starts_with(|first| matches!(first, '가'..='힣')) {
            // Korean joins particles to short stems.
            terms.insert(head(word, 2).to_owned());
        } else if word.len() > 2 {
            let singular = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
            terms.insert(head(singular, STEM_CHARS).to_owned());
        }
        previous = word;
    }
    terms
}

#[cfg(test)]
mod tests;
