//! Cases that read a transcript. Each call starts with nothing cached but the system's pages.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures_lite::future::block_on;
use turnkeep::transcript::{Branch, Entry, Index, Item, MessageView, Part, walk};
use turnkeep::{EntryId, Reader};

use crate::Result;
use crate::host::{Host, comparable, messages_of};
use crate::openclaw::{OpenClaw, output};
use crate::report::{Comparison, agree, verdict};
use crate::timing::{median, median_of, time};

/// Makes this program resume one file and print what that added to its peak memory.
pub(crate) const MEMORY_FLAG: &str = "--memory-of-resume";

const TAIL_MESSAGES: usize = 50;

pub(crate) fn resume(peer: &OpenClaw, megabytes: u32) -> Result<Comparison> {
    let file = peer.compacted(megabytes)?;
    let (run, context) = (peer.bench("resume", &file)?, peer.context(&file)?);
    let with_settings = || {
        let branch = block_on(async { Reader::open(&file).await?.context_with_settings().await })?;
        Ok((read_text(branch.items()), branch))
    };
    let (branch, (_, settled)) = (context_of(&file)?, with_settings()?);
    agree("the count of messages", branch.items().len(), run.messages)?;
    agree("the messages", comparable(messages_of(branch.items())), comparable(context.messages))?;
    agree("the thinking level", settled.thinking_level(), Some(&context.thinking_level))?;

    let live_bytes = bytes_from(&file, branch.entries()[0].id())?;
    Ok(Comparison {
        openclaw: run.median(),
        turnkeep: median(|| context_of(&file))?,
        floor: Some(median(|| count_lines(&file, live_bytes))?),
        through: "Reader::context",
        beside: vec![
            ("Sessions::begin_key, which also leases and writes the row", begin_turn(&file)?),
            ("with a thinking level that was set at the start of the file", median(with_settings)?),
        ],
    })
}

/// With no compaction to stop at, a resume decodes every line of every branch.
pub(crate) fn parse(peer: &OpenClaw) -> Result<Comparison> {
    let file = peer.uncompacted(20)?;
    let (run, context) = (peer.bench("parse", &file)?, peer.context(&file)?);
    let with_header = Index::build().run(&fs::read(&file)?)?.entry_count() + 1;
    agree("the count of entries", with_header as u64, run.entries as u64)?;
    let ours = comparable(messages_of(context_of(&file)?.items()));
    agree("the messages", ours, comparable(context.messages))?;
    Ok(Comparison {
        openclaw: run.median(),
        turnkeep: median(|| context_of(&file))?,
        floor: Some(median(|| count_lines(&file, u64::MAX))?),
        through: "Reader::context",
        beside: vec![
            ("Sessions::begin_key", begin_turn(&file)?),
            ("walk, which skips other branches and keeps no entry", median(|| stream(&file))?),
        ],
    })
}

fn stream(file: &Path) -> Result<usize> {
    let mut characters = 0;
    walk().run_with(&fs::read(file)?, |entries| {
        characters += read_text(&entries.iter().filter_map(Entry::item).collect::<Vec<_>>());
    })?;
    Ok(characters)
}

pub(crate) fn tail(peer: &OpenClaw) -> Result<Comparison> {
    let file = peer.compacted(20)?;
    let (run, context) = (peer.bench("tail", &file)?, peer.context(&file)?);
    let host = Host::with_transcript(&file)?;
    let sessions = host.builder()?.build()?;
    let last_page = || {
        let reader = block_on(sessions.reader(&host.key))?.ok_or("the session is gone")?;
        let page = block_on(reader.tail(TAIL_MESSAGES))?;
        Ok((read_text(page.items()), page))
    };
    let (_, page) = last_page()?;
    agree("the count of messages", page.items().len(), run.messages)?;
    let theirs = context.messages.last_chunk::<TAIL_MESSAGES>().into_iter().flatten();
    agree("the messages", comparable(messages_of(page.items())), comparable(theirs))?;

    let page_bytes = bytes_from(&file, page.items()[0].entry_id().ok_or("an item has no id")?)?;
    Ok(Comparison {
        openclaw: run.median(),
        turnkeep: median(|| last_page().map(drop))?,
        floor: Some(median(|| count_lines(&file, page_bytes))?),
        through: "Sessions::reader",
        beside: Vec::new(),
    })
}

pub(crate) fn scaling(peer: &OpenClaw) -> Result<String> {
    let (small, large) = (peer.compacted(2)?, peer.compacted(200)?);
    let (at_small, at_large) = (median(|| context_of(&small))?, median(|| context_of(&large))?);
    let factor = at_large.div_duration_f64(at_small);
    let printed = output(Command::new(std::env::current_exe()?).arg(MEMORY_FLAG).arg(&large))?;
    let megabytes = str::from_utf8(&printed)?.trim().parse::<f64>()? / 1e6;
    Ok(format!(
        "resume takes {at_small:.2?} at 2 MB and {at_large:.2?} at 200 MB: {factor:.2} times \
         (at most 1.5: {}), adding {megabytes:.1} MB of memory (under 10: {})",
        verdict(factor <= 1.5),
        verdict(megabytes < 10.0),
    ))
}

pub(crate) fn print_memory(file: &str) -> Result<()> {
    let peak_bytes = || -> Result<u64> {
        let status = fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.ok_or("the system gives no peak memory")?.trim().parse::<u64>()? * 1024)
    };
    let before = peak_bytes()?;
    let _branch = context_of(Path::new(file))?;
    println!("{}", peak_bytes()? - before);
    Ok(())
}

/// A new reader has to build the index before it can say that an id is not there.
pub(crate) fn index(peer: &OpenClaw) -> Result<String> {
    let (file, absent) = (peer.compacted(200)?, EntryId::from("absent"));
    let build = median(|| Ok(block_on(block_on(Reader::open(&file))?.entry(&absent))?))?;
    let floor = median(|| count_lines(&file, u64::MAX))?;
    let factor = build.div_duration_f64(floor);
    Ok(format!(
        "200 MB are indexed in {build:.2?}, and read for newlines in {floor:.2?}: {factor:.2} \
         times (at most 4: {})",
        verdict(factor <= 4.0)
    ))
}

fn context_of(file: &Path) -> Result<Branch> {
    let branch = block_on(async { Reader::open(file).await?.context().await })?;
    std::hint::black_box(read_text(branch.items()));
    Ok(branch)
}

/// The first turn of a new process, up to the point at which the host has the messages.
fn begin_turn(file: &Path) -> Result<Duration> {
    let host = Host::with_transcript(file)?;
    median_of(|| {
        let (sessions, mut begun) = (host.builder()?.build()?, None);
        let taken = time(|| {
            let turn = begun.insert(block_on(sessions.begin_key(&host.key))?);
            Ok(read_text(turn.branch().items()))
        })?;
        begun.map(|turn| block_on(turn.finish())).transpose()?;
        Ok(taken)
    })
}

/// Goes through every byte of text, so that no decoding can be put off until after the timing.
fn read_text(items: &[Item]) -> usize {
    let characters = |part| match part {
        Part::Text(text) | Part::Thinking { text, .. } | Part::ToolCall { arguments: text, .. } => {
            text.chars().count()
        }
        _ => 0,
    };
    items.iter().flat_map(MessageView::parts).map(characters).sum()
}

/// The floor: reads the last `bytes` of a file and finds the newlines.
fn count_lines(file: &Path, bytes: u64) -> Result<usize> {
    let mut file = File::open(file)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
    let (mut buffer, mut lines) = (vec![0; 128 << 10], 0);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(lines),
            length => lines += memchr::memchr_iter(b'\n', &buffer[..length]).count(),
        }
    }
}

/// How far from the end of the file an entry is.
fn bytes_from(file: &Path, entry: &EntryId) -> Result<u64> {
    let (bytes, field) = (fs::read(file)?, format!(r#""id":"{}""#, entry.as_str()));
    let offset = memchr::memmem::rfind(&bytes, field.as_bytes()).ok_or("the entry is not there")?;
    Ok((bytes.len() - offset) as u64)
}
