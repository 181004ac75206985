//! The policies alone, on a host's own message type, with no storage and no executor.

use turnkeep::compaction::{Error, Fitter, SummaryError};
use turnkeep::pruning::{MessageView, Part, PruningMode, PruningSettings, Replacement, Role};

use crate::harness::prose;

struct Line(Role, &'static str, String);

impl MessageView for Line {
    fn role(&self) -> Role {
        self.0
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        [Part::Text(&self.2)].into_iter()
    }

    fn tool_name(&self) -> Option<&str> {
        Some(self.1)
    }
}

fn chat(turns: usize, tokens: usize) -> Vec<Line> {
    let turn = |number| {
        [Line(Role::User, "", prose(number, tokens)), Line(Role::Assistant, "", "Done.".into())]
    };
    (0..turns).flat_map(turn).collect()
}

#[test]
fn a_deny_list_protects_its_tools_results() {
    let mut lines = chat(5, 10);
    lines.splice(
        1..1,
        ["read", "memory_get"].map(|tool| Line(Role::ToolResult, tool, prose(0, 3000))),
    );
    let pruning = PruningSettings::default()
        .with_mode(PruningMode::AllModels)
        .with_denied_tools(["memory_*"]);
    let fitted = Fitter::new(16_000)
        .with_pruning(pruning)
        .fit(&lines, |request| Ok(request.extract()))
        .unwrap();
    assert!(matches!(fitted.replacements(), [(1, Replacement::Whole(text))] if text.len() < 4000));
}

#[test]
fn a_long_chat_is_summarised_again_and_again_and_keeps_the_users_rule() {
    let (mut lines, mut summary) =
        (vec![Line(Role::User, "", "Never call me at work.".into())], None);
    for _ in 0..5 {
        lines.extend(chat(20, 200));
        let fitter = Fitter::new(4096).with_overhead(500).with_previous(summary);
        let fitted = fitter.fit(&lines, |request| Ok(request.extract())).unwrap();
        assert!(fitted.first_kept() > 0 && fitted.tokens() < 4096);
        lines.drain(..fitted.first_kept());
        summary = fitted.summary().cloned();
    }
    assert!(summary.unwrap().text().contains("Never call me at work."));
}

#[test]
fn one_huge_result_is_truncated_with_no_summary() {
    let mut lines = chat(1, 10);
    lines.push(Line(Role::ToolResult, "read", prose(0, 90_000)));
    let fitted = Fitter::new(4096).fit(&lines, |_| panic!("nothing needs a summary")).unwrap();
    assert!(fitted.tokens() < 4096 && fitted.replacements().len() == 1);
}

#[test]
fn a_chat_that_needs_a_summary_fails_with_the_summarisers_error() {
    let fitted = Fitter::new(4096).fit(&chat(40, 200), |_| Err(SummaryError::Timeout));
    assert_eq!(fitted.unwrap_err(), Error::from(SummaryError::Timeout));
}
