//! Tells a writer's own sentences from what they quote or paste.

use std::ops::Range;

use crate::summarize::phrases::{Words, phrases};
use crate::text::sentences;

/// Stands for each byte that is not the writer's own, so that offsets stay as they are.
const HIDDEN: char = '_';
const FENCES: [&str; 3] = ["```", "~~~", "\"\"\""];
/// How a quoted line, a comment, or a line of a terminal, a diff or a table begins.
const FOREIGN_OPENINGS: [&str; 13] =
    [">", "//", "/*", "# ", "-- ", "$ ", "➜", "{", "}", "|", "+", "@@", "<!--"];
/// How far before a colon the words that announce pasted text are looked for.
const ANNOUNCEMENT_BYTES: usize = 120;

phrases! {
    /// Before a colon, these say that someone else's text follows.
    ANNOUNCEMENT = "wrote, writes, says, said, saying, reads, sent, replied, told me, posted, \
        quote*, forward*, fwd, paste*, copied, translat*, proofread, summari*, rewrite, rephrase, \
        email, e mail, letter, article, readme, log, logs, output, stdout, stderr, error, warning, \
        traceback, transcript, lyrics, poem, excerpt, snippet, draft, subject, printed, prints, \
        returned, this text, this message, this review, this page, this file, this note, the docs, \
        following text, following message, message from, note from, i got, i found, i received, \
        schrieb, schreibt, sagt, sagte, übersetz*, escribió, dice, dijo, traduc*, écrit, dit, \
        tradui*, escreveu, diz, disse, traduz*, scritto, schreef, vertaal, написал*, пишет, \
        сказал*, переведи*, 写道, 说, 翻译, 翻訳, 번역*";
    /// Before a colon, these say that what follows is the writer's own after all.
    OWN_LIST = "from now on, going forward, always, never, whenever, when you, if you, my rules, \
        my preferences, i said, i wrote";
    /// With a [`POINTER`], these ask for work on a text that the message holds.
    TEXT_WORK = "summari*, tl dr, translat*, proofread, rephrase, paraphrase, zusammenfass*, \
        übersetz*, traduc*, tradui*, traduz*, vertaal, переведи*, 翻译, 总结";
    /// With a [`POINTER`], these do so in a question.
    TEXT_QUESTION = "think of, think about, thoughts on, make of, mean, means, scam, phishing, \
        legit*, email, e mail, letter, article, newsletter, memo, essay, passage";
    POINTER = "this, below, above, following, das, dies*, folgende*, esto, este, ceci, ce, cet, \
        isto, questo, dit, это*, 这, 以下, 下面";
    LOG_LEVEL = "error, warning, warn, info, debug, fatal, hint, npm err, npm warn, traceback";
}

/// One of a text's sentences.
pub(crate) struct Sentence<'a> {
    pub(crate) range: Range<usize>,
    /// The sentence, with all that it quotes hidden.
    pub(crate) own: &'a str,
}

/// A text in which quotations, code and pasted output are hidden.
pub(crate) struct OwnWords(String);

impl OwnWords {
    /// Hides what is marked as quoted or as code.
    pub(crate) fn unquoted(text: &str) -> Self {
        Self::hiding(text, false)
    }

    /// Hides, besides, what looks like output, is announced as someone else's text, or is asked about.
    pub(crate) fn unpasted(text: &str) -> Self {
        let own = Self::hiding(text, true);
        let Some(request) = own.request_about_the_rest() else { return own };
        let mut hidden = String::with_capacity(text.len());
        let hide_lines = |part: &str, own: &mut String| {
            part.split_inclusive('\n').for_each(|line| hide(line, own))
        };
        hide_lines(&own.0[..request.start], &mut hidden);
        hidden += &own.0[request.clone()];
        hide_lines(&own.0[request.end..], &mut hidden);
        Self(hidden)
    }

    /// Returns the first or last line, if that asks about a text and none is marked off. In a message
    /// of one line, it returns all up to the request.
    fn request_about_the_rest(&self) -> Option<Range<usize>> {
        let text = self.0.trim_end();
        if text.lines().any(|line| !line.is_empty() && line.chars().all(|each| each == HIDDEN)) {
            return None;
        }
        let start = text.len() - text.trim_start().len();
        let first = start..text[start..].find('\n').map_or(text.len(), |end| start + end);
        let last = text.rfind('\n').map_or(0, |end| end + 1).max(start)..text.len();
        [first.clone(), last.clone()].into_iter().find_map(|range| {
            let line = Some(&text[range.clone()]).filter(|line| !line.ends_with(HIDDEN))?;
            let request =
                sentences(line).find(|sentence| asks_about_a_text(&line[sentence.clone()]))?;
            Some(if first == last { range.start..range.start + request.end } else { range })
        })
    }

    pub(crate) fn sentences(&self) -> impl Iterator<Item = Sentence<'_>> {
        let sentences =
            sentences(&self.0).map(|range| Sentence { own: &self.0[range.clone()], range });
        sentences.filter(|sentence| sentence.own.contains(char::is_alphanumeric))
    }

    fn hiding(text: &str, hides_pastes: bool) -> Self {
        let mut own = String::with_capacity(text.len());
        let mut open_block: Option<String> = None;
        let mut open_quote = None;
        let mut is_announced = false;
        let mut lines = text.split_inclusive('\n');
        while let Some(line) = lines.next() {
            let bare = line.trim();
            let start = own.len();
            if let Some(closing) = &open_block {
                open_block = open_block.clone().filter(|_| !bare.contains(closing.as_str()));
                hide(line, &mut own);
            } else if let Some((at, closing)) = block_opening(line, hides_pastes) {
                hide_quotations(&line[..at], &mut None, &mut own);
                hide(&line[at..], &mut own);
                let is_closed = line[at..].get(3..).is_some_and(|rest| rest.contains(&closing));
                (open_block, is_announced) = (Some(closing).filter(|_| !is_closed), false);
            } else if bare.is_empty() {
                own += line;
            } else if is_announced && !bare.starts_with(['>', '"', '“', '«', '„', '「']) {
                // Nothing marks where such a paste ends.
                std::iter::once(line).chain(lines.by_ref()).for_each(|line| hide(line, &mut own));
            } else if open_quote.is_none()
                && (bare.starts_with('>') || (hides_pastes && is_output(line)))
            {
                is_announced = false;
                hide(line, &mut own);
            } else {
                hide_quotations(line, &mut open_quote, &mut own);
                let paste = hides_pastes.then(|| announced_at(&own[start..])).flatten();
                is_announced =
                    paste.is_some_and(|at| !line[at..].trim().starts_with(['"', '“', '`']));
                if let Some(at) = paste.filter(|_| is_announced) {
                    own.truncate(start + at);
                    hide(&line[at..], &mut own);
                }
            }
        }
        Self(own)
    }
}

fn asks_about_a_text(sentence: &str) -> bool {
    let words = Words::new(sentence);
    let asks = TEXT_WORK.is_in(&words) || (sentence.ends_with('?') && TEXT_QUESTION.is_in(&words));
    asks && POINTER.is_in(&words) && !OWN_LIST.is_in(&words)
}

fn hide(text: &str, own: &mut String) {
    let line = text.trim_end_matches('\n');
    own.extend(std::iter::repeat_n(HIDDEN, line.len()));
    own.push_str(&text[line.len()..]);
}

/// Returns where a code fence or an element such as `<email>` opens in a line, and what closes it.
fn block_opening(line: &str, counts_elements: bool) -> Option<(usize, String)> {
    let fence = FENCES.iter().find_map(|fence| {
        let at = line.find(fence)?;
        let length = line[at..].bytes().take_while(|byte| fence.as_bytes()[0] == *byte).count();
        Some((at, line[at..at + length].to_owned()))
    });
    fence.or_else(|| {
        let at = line.find('<').filter(|_| counts_elements)?;
        let name = line[at + 1..].split_once('>')?.0.split(' ').next()?;
        let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let closing = format!("</{name}>");
        // Within a sentence, a tag that stays open is being talked about.
        let is_block = line[..at].trim().is_empty()
            || line.trim_end().ends_with('>')
            || line[at..].contains(&closing);
        (is_name && is_block).then_some((at, closing))
    })
}

fn is_output(line: &str) -> bool {
    let bare = line.trim();
    let is_indented =
        (line.starts_with("    ") || line.starts_with('\t')) && !bare.starts_with("- ");
    let first = bare.split_whitespace().next().unwrap_or_default();
    let is_label = first.ends_with([':', ']']) || !first.contains(char::is_lowercase);
    let is_logged = (is_label && LOG_LEVEL.opens(&Words::new(first)))
        || (first.len() >= 8 && first.bytes().all(|byte| b"0123456789-:.TZ[]".contains(&byte)));
    is_indented
        || is_logged
        || FOREIGN_OPENINGS.iter().any(|opening| bare.starts_with(opening))
        || bare.ends_with(['{', '}'])
        || bare.ends_with(");")
        || bare.contains(" // ")
}

/// Returns the offset after the words that announce someone else's text.
fn announced_at(line: &str) -> Option<usize> {
    if line.starts_with("--") && line.to_lowercase().contains(" message") {
        return Some(0);
    }
    line.match_indices([':', '：']).find_map(|(at, colon)| {
        let end = at + colon.len();
        if colon == ":" && line[end..].starts_with(|next: char| !next.is_whitespace()) {
            return None;
        }
        let near = &line[line.ceil_char_boundary(at.saturating_sub(ANNOUNCEMENT_BYTES))..at];
        let words = Words::new(&near[sentences(near).last()?]);
        (ANNOUNCEMENT.is_in(&words) && !OWN_LIST.is_in(&words)).then_some(end)
    })
}

/// Copies a line with its quotations hidden. `open` is the mark that ends a quotation under way.
fn hide_quotations(line: &str, open: &mut Option<char>, own: &mut String) {
    let is_letter = |character: char| character.is_alphanumeric();
    let ends_word = |at: usize, mark: char| !line[at + mark.len_utf8()..].starts_with(is_letter);
    // An apostrophe opens a quotation only if another can close it.
    let last_apostrophe = line
        .char_indices()
        .rfind(|(at, mark)| matches!(mark, '\'' | '’') && ends_word(*at, *mark))
        .map_or(0, |(at, _)| at);
    let mut previous = ' ';
    for (at, character) in line.char_indices() {
        let written = &line[at..at + character.len_utf8()];
        if let Some(closing) = *open {
            let closes = match closing {
                '\'' => matches!(character, '\'' | '’') && ends_word(at, character),
                '"' => matches!(character, '"' | '”' | '“'),
                _ => character == closing,
            };
            hide(written, own);
            if closes {
                *open = None;
                // A full stop just inside the mark ends the writer's sentence too.
                if closing != '`' && matches!(previous, '.' | '!' | '?') {
                    own.pop();
                    own.push('.');
                }
            }
        } else {
            *open = match character {
                '"' if !previous.is_ascii_alphanumeric() => Some('"'),
                '“' | '„' => Some('"'),
                '\'' | '‘' if !is_letter(previous) && at < last_apostrophe => Some('\''),
                '`' => Some('`'),
                '«' => Some('»'),
                '»' => Some('«'),
                '「' => Some('」'),
                '『' => Some('』'),
                _ => None,
            };
            if open.is_some() { hide(written, own) } else { own.push(character) }
        }
        previous = character;
    }
    *open = open.filter(|closing| *closing != '`');
}
