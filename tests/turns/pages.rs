use std::fs;

use futures_lite::future::zip;
use serde_json::json;
use turnkeep::transcript::{Page, PageCursor, TailLimits};
use turnkeep::{Message, Reader, Usage};

use crate::folder::*;
use crate::harness::*;
use crate::watched::Watched;

fn reader(host: &Host) -> Reader {
    block_on(host.sessions.reader(&sender_key())).unwrap().unwrap()
}

fn shown(page: &Page) -> Vec<String> {
    page.items().iter().map(|item| item.message().text().into_owned()).collect()
}

/// Plants about 2 MB of history, of which a compaction may have kept the last message alone.
/// Gives the size of the file.
fn plant_long_history(host: &Host, is_compacted: bool) -> u64 {
    let id = |number: usize| format!("{number:0>300}");
    let mut lines = vec![HEADER.to_owned(), line(&id(0), None)];
    lines.extend((1..2000).map(|number| line(&id(number), Some(&id(number - 1)))));
    let compaction = json!({
        "type": "compaction", "id": "c", "parentId": id(1999), "firstKeptEntryId": id(1999),
        "timestamp": "2026-06-15T11:00:00.000Z", "summary": "Numbers", "tokensBefore": 9,
    });
    lines.extend(is_compacted.then(|| compaction.to_string()));
    fs::metadata(plant(host, lines.join("\n") + "\n")).unwrap().len()
}

#[test]
fn pages_cover_the_history_once_while_it_grows_and_is_compacted() {
    let host = Host::new("{}").window(4096);
    (0..12).for_each(|number| drop(host.say(&prose(number, 300))));
    let (whole, reader) = (host.history(&sender_key()), reader(&host));
    assert!(whole.len() > 24);

    let mut page = block_on(reader.tail(5)).unwrap();
    let mut gathered = shown(&page);
    while let Some(cursor) = page.older() {
        host.say(&prose(99, 300));
        let from_a_url: PageCursor = cursor.to_string().parse().unwrap();
        page = block_on(reader.page_before(&from_a_url, 5)).unwrap();
        gathered.splice(..0, shown(&page));
    }
    assert_eq!(gathered, whole);
}

#[test]
fn a_huge_message_is_abridged_on_a_page_and_whole_by_its_id() {
    let (host, text) = (Host::new("{}"), "x".repeat(300_000));
    let mut turn = host.begin();
    let id = block_on(turn.append(Message::user(&text))).unwrap();
    block_on(turn.append(Message::assistant("Hm").with_usage(Usage::new(7, 1)))).unwrap();

    let note = format!("[the rest not shown; fetch the entry {:?} for it]", id.as_str());
    assert_eq!(host.history(&sender_key()), [&format!("{}\n{note}", &text[..65_536]), "Hm"]);
    let entry = block_on(turn.reader().entry(&id)).unwrap().unwrap();
    assert_eq!(entry.message().unwrap().text(), text);
    assert_eq!(block_on(turn.reader().last_usage()).unwrap().unwrap().input(), 7);
}

#[test]
fn a_turn_and_a_first_page_read_only_the_end_of_a_long_transcript() {
    let mut host = Host::new("{}");
    let (size, watched) = (plant_long_history(&host, true), Watched::install(&mut host));
    assert!(watched.bytes_read_by(|| host.say("Hello")) < size / 5);
    assert!(watched.bytes_read_by(|| block_on(reader(&host).tail(5)).unwrap()) < size / 10);
    assert_eq!(watched.bytes_read_by(|| host.say("Again")), 0);
}

#[test]
fn readers_share_one_index_which_is_extended_as_the_transcript_grows() {
    let mut host = Host::new("{}");
    let (size, watched) = (plant_long_history(&host, true), Watched::install(&mut host));
    let (first, second) = (reader(&host), reader(&host));
    let read = watched.bytes_read_by(|| block_on(zip(first.outline(), second.outline())));
    assert!((size..size * 3 / 2).contains(&read), "{read} of {size}");

    host.say("Hello");
    let read = watched.bytes_read_by(|| {
        assert_eq!(block_on(reader(&host).outline()).unwrap().entry_count(), 2003);
    });
    assert!(read < size / 10, "{read} of {size}");
}

#[test]
fn a_transcript_that_was_resumed_whole_is_not_read_again_for_a_new_id() {
    let mut host = Host::new("{}");
    plant_long_history(&host, false);
    let watched = Watched::install(&mut host);
    let mut turn = host.begin();
    let append = || assert!(block_on(turn.append_once("new", Message::user("Hi"))).unwrap());
    assert_eq!(watched.bytes_read_by(append), 0);
}

#[test]
fn a_first_page_stops_at_its_limit_in_bytes_and_leads_on_to_the_rest() {
    let host = Host::new("{}");
    plant_long_history(&host, false);
    let limits = TailLimits::new(50).with_max_bytes(4096);
    let page = block_on(reader(&host).tail_within(limits)).unwrap();
    assert_eq!(page.items().len(), 3);
    let older = block_on(reader(&host).page_before(page.older().unwrap(), 1)).unwrap();
    assert!(shown(&older)[0].ends_with("1996"));
}
