//! A text chart of the prompt's size at each request, with what was done to keep it small.

use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use turnkeep::compaction::Budget;
use turnkeep::context::{CutReason, PromptReport};
use turnkeep::{CompactionReport, EntryId};

const WIDTH: usize = 66;
const WIDEST_BAR: usize = 3;
const HEIGHT: u64 = 12;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub(crate) struct Chart {
    budget: Budget,
    /// The tokens of each request.
    sizes: Vec<u64>,
    /// In order of request.
    events: Vec<Event>,
    seen_cuts: HashSet<(Option<EntryId>, CutReason)>,
    compactions_seen_in_turn: usize,
    prefixes_kept: usize,
}

struct Event {
    /// The index of the first request that shows its effect.
    request: usize,
    kind: Kind,
    detail: String,
}

/// Where several share a column, the last of these is shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Prune,
    Compaction,
}

impl Kind {
    fn mark(self) -> char {
        match self {
            Self::Prune => 'p',
            Self::Compaction => 'C',
        }
    }
}

impl Chart {
    pub(crate) fn new(budget: Budget) -> Self {
        Self {
            budget,
            sizes: Vec::new(),
            events: Vec::new(),
            seen_cuts: HashSet::new(),
            compactions_seen_in_turn: 0,
            prefixes_kept: 0,
        }
    }

    /// `compactions` are those of the turn so far.
    pub(crate) fn add_request(&mut self, report: &PromptReport, compactions: &[CompactionReport]) {
        self.add_compactions(compactions);
        self.add_new_cuts(report);
        self.prefixes_kept += usize::from(self.requests() > 0 && report.prefix_change().is_none());
        self.sizes.push(report.size().context().total());
    }

    pub(crate) fn end_turn(&mut self, compactions: &[CompactionReport]) {
        self.add_compactions(compactions);
        self.compactions_seen_in_turn = 0;
    }

    pub(crate) fn requests(&self) -> usize {
        self.sizes.len()
    }

    pub(crate) fn compactions(&self) -> usize {
        self.count(Kind::Compaction)
    }

    pub(crate) fn largest_prompt(&self) -> u64 {
        self.sizes.iter().copied().max().unwrap_or_default()
    }

    fn count(&self, kind: Kind) -> usize {
        self.events.iter().filter(|event| event.kind == kind).count()
    }

    fn add_compactions(&mut self, of_turn: &[CompactionReport]) {
        for compaction in of_turn.iter().skip(self.compactions_seen_in_turn) {
            let before = grouped(compaction.tokens_before());
            let after = compaction.tokens_after().map_or("fewer".to_owned(), grouped);
            self.add_event(Kind::Compaction, format!("compacted from {before} tokens to {after}"));
        }
        self.compactions_seen_in_turn = of_turn.len();
    }

    /// A report lists every cut that is in force, however old.
    fn add_new_cuts(&mut self, report: &PromptReport) {
        let mut removed = BTreeMap::<CutReason, u64>::new();
        for cut in report.cuts() {
            if self.seen_cuts.insert((cut.entry_id().cloned(), cut.reason())) {
                *removed.entry(cut.reason()).or_default() += cut.removed_chars();
            }
        }
        for (reason, characters) in removed {
            let detail = format!("pruned {} characters: {reason}", grouped(characters));
            self.add_event(Kind::Prune, detail);
        }
    }

    fn add_event(&mut self, kind: Kind, detail: String) {
        self.events.push(Event { request: self.requests(), kind, detail });
    }

    /// The requests that each column stands for: a bar is several columns wide in a short
    /// recording, and a column holds several requests in a long one.
    fn columns(&self) -> Vec<Range<usize>> {
        let requests = self.requests();
        let width = WIDTH.min(requests * WIDEST_BAR);
        let start = |column| column * requests / width;
        (0..width).map(|column| start(column)..start(column + 1).max(start(column) + 1)).collect()
    }

    fn write_bars(&self, out: &mut Formatter<'_>, columns: &[Range<usize>]) -> fmt::Result {
        let top = self.budget.threshold().max(self.largest_prompt());
        let step = round_up(top.div_ceil(HEIGHT));
        let threshold_row = self.budget.threshold().div_ceil(step);
        let tallest = |column: &Range<usize>| self.sizes[column.clone()].iter().copied().max();

        for row in (1..=top.div_ceil(step)).rev() {
            let cell = |tokens: u64| match (tokens * 8).div_ceil(step).saturating_sub(row * 8 - 8) {
                0 if row == threshold_row => '╌',
                filled => EIGHTHS[filled.min(8) as usize],
            };
            let bars: String = columns.iter().filter_map(tallest).map(cell).collect();
            let axis = match row % 2 {
                0 => format!("{} ┤", grouped(row.saturating_mul(step))),
                _ => "│".to_owned(),
            };
            writeln!(out, "{axis:>11}{}", bars.trim_end())?;
        }
        writeln!(out, "{:>11}{}", "0 └", "─".repeat(columns.len()))
    }

    fn write_marks(&self, out: &mut Formatter<'_>, columns: &[Range<usize>]) -> fmt::Result {
        let mut marks = vec![None; columns.len()];
        for event in &self.events {
            let column = columns.iter().position(|column| column.contains(&event.request));
            if let Some(column) = column {
                marks[column] = marks[column].max(Some(event.kind));
            }
        }
        let marks: String = marks.into_iter().map(|kind| kind.map_or(' ', Kind::mark)).collect();
        writeln!(out, "{:11}{}\n", "", marks.trim_end())?;
        let threshold = grouped(self.budget.threshold());
        writeln!(out, "{:11}p prune   C compaction   ╌ threshold: {threshold} tokens", "")?;
        writeln!(out, "{:11}An estimate counts a fifth extra towards the threshold.", "")
    }

    fn write_totals(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let requests = counted(self.requests(), "request");
        let prunes = counted(self.count(Kind::Prune), "prune");
        let compactions = counted(self.compactions(), "compaction");
        writeln!(out, "{requests}, {prunes}, {compactions}.")?;
        let (largest, window) = (grouped(self.largest_prompt()), grouped(self.budget.window()));
        writeln!(out, "The largest prompt took {largest} tokens of a window of {window}.")?;
        let kept = counted(self.prefixes_kept, "request");
        writeln!(out, "{kept} began with the whole of the one before, as a prompt cache needs.")
    }
}

/// The list of events comes first, so that the chart stays on the screen however long that is.
impl Display for Chart {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let digits = self.requests().to_string().len();
        for Event { request, kind, detail } in &self.events {
            let when = match request + 1 {
                number if number <= self.requests() => format!("request {number:>digits$}"),
                _ => "at the end".to_owned(),
            };
            writeln!(out, "  {}  {when}  {detail}", kind.mark())?;
        }
        if !self.events.is_empty() {
            writeln!(out)?;
        }
        let columns = self.columns();
        writeln!(out, "{:11}Tokens in each request", "")?;
        self.write_bars(out, &columns)?;
        self.write_marks(out, &columns)?;
        writeln!(out)?;
        self.write_totals(out)
    }
}

/// To the next of 1, 2, 5, 10, 20 and so on.
fn round_up(number: u64) -> u64 {
    let magnitude = 10_u64.pow(number.max(1).ilog10());
    let mut steps = [1, 2, 5].into_iter().map(|digit| digit * magnitude);
    steps.find(|step| *step >= number).unwrap_or(10 * magnitude)
}

/// `12345` as `12,345`.
fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}
