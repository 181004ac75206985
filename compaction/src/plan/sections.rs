//! The sections of `AGENTS.md` that are repeated after a compaction.

use crate::settings::CompactionSettings;
use crate::text::head;

pub(crate) const SUMMARY_CHARS: u64 = 2_000;
const REMINDER_CHARS: u64 = 1_800;
const USUAL_NAMES: [&str; 2] = ["session startup", "red lines"];
const OLDER_NAMES: [&str; 2] = ["every session", "safety"];

/// Returns the reminder for the turn after an automatic compaction, if the settings name sections
/// that `agents_md` has. `today` is the user's date, as `YYYY-MM-DD`.
///
/// ```
/// use turnkeep_compaction::{CompactionSettings, internal::reminder};
///
/// let settings = CompactionSettings::default().with_post_compaction_sections(["Startup"]);
/// let text = reminder(&settings, "## Startup\nRead memory/YYYY-MM-DD.md", "2026-03-14");
/// assert!(text.unwrap().ends_with("Read memory/2026-03-14.md"));
/// ```
pub fn reminder(settings: &CompactionSettings, agents_md: &str, today: &str) -> Option<String> {
    let sections = extract(settings.post_compaction_sections(), agents_md, REMINDER_CHARS)?;
    Some(format!(
        "The conversation was just summarised. These workspace rules still hold, and the summary \
         does not replace them:\n\n{}",
        sections.replace("YYYY-MM-DD", today)
    ))
}

pub(crate) fn extract(names: &[String], markdown: &str, max_chars: u64) -> Option<String> {
    let markdown = markdown.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let headings = headings(&markdown);
    let names: Vec<String> = names.iter().map(|name| name.trim().to_lowercase()).collect();
    let find = |name: &str| section(&markdown, &headings, name);

    let mut found: Vec<&str> = names.iter().filter_map(|name| find(name)).collect();
    let are_usual =
        names.len() == 2 && USUAL_NAMES.iter().all(|usual| names.iter().any(|name| name == usual));
    if found.is_empty() && are_usual {
        found = OLDER_NAMES.into_iter().filter_map(find).collect();
    }
    let text = Some(found.join("\n\n")).filter(|text| !text.is_empty())?;
    let kept = head(&text, max_chars);
    Some(if kept.len() < text.len() { format!("{kept}\n...[truncated]...") } else { text })
}

/// A Markdown heading and its byte offset.
struct Heading {
    offset: usize,
    level: usize,
    lowercase_title: String,
}

fn headings(markdown: &str) -> Vec<Heading> {
    let mut headings = Vec::new();
    let mut is_fenced = false;
    let mut offset = 0;
    for line in markdown.split_inclusive('\n') {
        is_fenced ^= line.trim_start().starts_with("```");
        let title = line.trim_start_matches('#');
        let level = line.len() - title.len();
        if !is_fenced && level > 0 && title.starts_with([' ', '\t']) && !title.trim().is_empty() {
            headings.push(Heading { offset, level, lowercase_title: title.trim().to_lowercase() });
        }
        offset += line.len();
    }
    headings
}

fn section<'a>(markdown: &'a str, headings: &[Heading], name: &str) -> Option<&'a str> {
    let mut headings = headings.iter();
    let start = headings
        .find(|heading| matches!(heading.level, 2 | 3) && heading.lowercase_title == name)?;
    let end =
        headings.find(|next| next.level <= start.level).map_or(markdown.len(), |next| next.offset);
    Some(markdown[start.offset..end].trim())
}
