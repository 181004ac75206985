//! Extracts token counts, byte limits and delays from an error's normalised text.

use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::{Match, Regex};

use super::wording::any_of;

/// What may stand between the name of a limit and its figure.
const FILLER: &str =
    "(?:[ _](?:length|len|size|window|tokens?|limit|allowed|is|of|only|for this model))*[ :(=]*";

static SUM: LazyLock<Regex> = LazyLock::new(|| any_of(&[r"(\d+) \+ (\d+) > (\d+)"]));

static PROMPT: LazyLock<Forms> = LazyLock::new(|| {
    Forms::new(&[
        r"(\d+) (?:in the messages|in your prompt|of text input|tokens from the input)",
        r"(\d+) inputs tokens",
        r#"n_prompt_tokens["' :=]+(\d+)"#,
        r"prompt is too long: (\d+)",
        r"resulted in (\d+) tokens",
        r"token count (?:\(|is |of )(\d+)",
        r"contains (\d+) tokens",
        r"(?:has|contains|passed|least) (\d+) input tokens",
        r"(?:request|prompt|input) \((\d+) tokens\)",
        r"input tokens \((\d+)\)",
        r"(?:input|prompt) length(?: is| of|:)? \(?(\d+)",
        r"prompt \((?:total )?length (\d+)\)",
        r"(?:current length is|keep the first) (\d+)",
        r"(?:prompt|input|request|conversation) (?:has|is|of|was) (\d+) tokens",
    ])
});

static PROMPT_EXTRAS: LazyLock<Forms> = LazyLock::new(|| {
    Forms::new(&[r"(\d+) in the functions", r"(\d+) of tool input", r"(\d+) of image input"])
});

static TOTAL: LazyLock<Forms> = LazyLock::new(|| {
    Forms::new(&[r"requested (?:about |a total of )?(\d+) tokens", r"\(requested: (\d+)\)"])
});

static OUTPUT: LazyLock<Forms> = LazyLock::new(|| {
    Forms::new(&[
        r"(\d+) (?:tokens )?(?:in|for) the (?:completion|output)",
        r"requested (\d+) output tokens",
        r"and (\d+) max_new_tokens",
        r"max_(?:completion_|output_|new_)?tokens'?(?: is too large: | \(| ?= ?| of )(\d+)",
    ])
});

static LIMIT: LazyLock<Forms> = LazyLock::new(|| {
    Forms::new(&[
        r"\d+ tokens > (\d+)",
        r#"n_ctx["' :=]+(\d+)"#,
        r"with (\d+) maximum context",
        &format!(
            r"max(?:imum)?(?: allowed)?[ _](?:context|prompt|input|model|sequence|seq|token count|number of(?: input)? tokens){FILLER}(\d+)"
        ),
        r"(?:limit|max|maximum)(?: is| of|:) (\d+)",
        &format!(r"context (?:length|size|window){FILLER}(\d+)"),
        r"(?:supports up to|cannot exceed|max tokens of|must be <=|max size:|length should be \[\d+, ?) ?(\d+)",
    ])
});

static BYTE_LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[r"(?:limit|max\w*|exceeds?|larger than|>)\D{0,20}(\d+) ?(bytes|[kmg])(?:i?b)?\b"])
});

/// Alternative patterns that each capture the same number, the most specific first.
struct Forms(Vec<Regex>);

impl Forms {
    fn new(patterns: &[&str]) -> Self {
        Self(patterns.iter().map(|pattern| any_of(&[pattern])).collect())
    }

    fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Match<'a>> {
        self.0.iter().flat_map(|form| form.captures_iter(text)).filter_map(|found| found.get(1))
    }
}

fn figure(digits: Match<'_>) -> Option<u64> {
    digits.as_str().parse().ok()
}

/// The token counts that an error states.
pub(super) struct Sizes {
    pub(super) prompt: Option<u64>,
    pub(super) total: Option<u64>,
    pub(super) limit: Option<u64>,
    output: Option<u64>,
}

impl Sizes {
    pub(super) fn read(text: &str) -> Self {
        if let Some(sum) = SUM.captures(text) {
            let [prompt, output, limit] = [1, 2, 3].map(|term| sum.get(term).and_then(figure));
            let total = prompt.zip(output).map(|(prompt, output)| prompt.saturating_add(output));
            return Self { prompt, total, limit: limit.filter(|limit| *limit > 0), output };
        }
        let limit = LIMIT.matches(text).next();
        // "Maximum input length 8192" has the form of a prompt's size too.
        let prompt = PROMPT.matches(text).find(|found| Some(*found) != limit).and_then(figure);
        let extras = PROMPT_EXTRAS.0.iter().filter_map(|form| figure(form.captures(text)?.get(1)?));
        Self {
            prompt: prompt.map(|prompt| extras.fold(prompt, u64::saturating_add)),
            total: TOTAL.matches(text).next().and_then(figure),
            limit: limit.and_then(figure).filter(|limit| *limit > 0),
            output: OUTPUT.matches(text).next().and_then(figure),
        }
    }

    /// Returns whether the output reserve alone reaches the limit, so that no history would fit.
    pub(super) fn output_fills_the_window(&self) -> bool {
        self.output.zip(self.limit).is_some_and(|(output, limit)| output >= limit)
    }
}

pub(super) fn byte_limit(text: &str) -> Option<u64> {
    let found = BYTE_LIMIT.captures_iter(text).last()?;
    let unit: u64 = match &found[2] {
        "k" => 1 << 10,
        "m" => 1 << 20,
        "g" => 1 << 30,
        _ => 1,
    };
    figure(found.get(1)?)?.checked_mul(unit).filter(|limit| *limit > 0)
}

/// Returns the limit and the request's tokens from a rate limit that the request passes by itself, and
/// that no wait cures.
pub(super) fn unaffordable_request(text: &str) -> Option<(u64, u64)> {
    static FIGURES: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[
            r"(?:tokens? per \w+|\b[io]?tp[md]\b).{0,40}?limit:? (\d+),(?: used:? \d+,)? requested:? ~?(\d+)",
        ])
    });
    let found = FIGURES.captures(text)?;
    let (limit, requested) = (figure(found.get(1)?)?, figure(found.get(2)?)?);
    (0 < limit && limit < requested).then_some((limit, requested))
}

/// Returns the delay in words such as `try again in 6m0.5s`, or in Gemini's `retryDelay`.
pub(super) fn stated_delay(text: &str) -> Option<Duration> {
    static DELAY: LazyLock<Regex> = LazyLock::new(|| {
        any_of(&[
            r"(?:(?:try again|retry) (?:in|after) |retrydelay\W+)((?:\d+(?:\.\d+)? ?(?:ms|milli[a-z]+|[hms][a-z]*) ?)+)",
        ])
    });
    static TERM: LazyLock<Regex> = LazyLock::new(|| any_of(&[r"([\d.]+) ?(ms|mil|[hms])"]));
    let terms = TERM.captures_iter(DELAY.captures(text)?.get(1)?.as_str()).map(|term| {
        let unit = match &term[2] {
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            _ => 0.001,
        };
        term[1].parse::<f64>().map(|count| count * unit).ok()
    });
    Duration::try_from_secs_f64(terms.sum::<Option<f64>>()?).ok()
}
