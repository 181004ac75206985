use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::*;
use crate::{Block, Item, Message};

fn items(messages: impl IntoIterator<Item = Message>) -> Vec<Item> {
    let numbered = messages.into_iter().enumerate();
    numbered.map(|(index, message)| Item::new(index.to_string().into(), message)).collect()
}

fn search<'a>(query: &str, items: impl IntoIterator<Item = &'a Item>) -> Vec<SearchHit> {
    let mut search = Search::new(query).with_limit(5);
    items.into_iter().for_each(|item| search.feed(item));
    search.finish()
}

fn ids(hits: &[SearchHit]) -> Vec<&str> {
    hits.iter().map(|hit| hit.entry_id().as_str()).collect()
}

#[test]
fn a_word_is_found_however_its_script_writes_it() {
    let cases = [
        ("数据库", "请把生产数据库备份到东京"),
        ("猫", "我的猫叫小白"),
        ("パスワード", "新しいﾊﾟｽﾜｰﾄﾞを設定"),
        ("서울", "내일 서울에서 만나요"),
        ("กรุงเทพ", "ฉันอยู่ที่กรุงเทพมานาน"),
        ("مدرسة", "ذهبتُ وبالمَدْرَسَةِ التقينا"),
        ("الكتاب", "قرأت كتابها أمس"),
        ("احمد", "قال أحـــمد"),
        ("2024", "عام ٢٠٢٤"),
        ("ירושלים", "גרתי בִּירוּשָׁלַיִם"),
        ("किताब", "यह किताब अच्छी है"),
        ("strasse", "Die STRAßE"),
        ("résumé", "my re\u{301}sume\u{301}"),
        ("ΟΔΟΣ", "η οδός"),
        ("сервера", "Перезапусти СЕРВЕР"),
        ("nginx", "重启ＮＧＩＮＸ服务"),
        ("deployment", "we deployed it"),
        ("🦀", "ship it 🦀!"),
    ];
    let messages = items(cases.iter().map(|(_, text)| Message::user(text)));
    for (index, (query, _)) in cases.iter().enumerate() {
        assert_eq!(ids(&search(query, &messages)).first(), Some(&&*index.to_string()), "{query}");
    }
}

#[test]
fn call_arguments_and_results_are_searched() {
    let call = Block::tool_call("c1", "write", json!({ "lines": ["one\nzebra"] }));
    let messages =
        items([Message::assistant_blocks([call]), Message::tool_result("c1", "write", "okapi")]);
    assert_eq!(ids(&search("zebra", &messages)), ["0"]);
    assert_eq!(ids(&search("okapi", &messages)), ["1"]);
    assert_eq!(search(" ?! ", &messages), []);
}

#[test]
fn an_early_rare_word_outlasts_thousands_of_common_matches() {
    let first = Message::user(format!("{} quokka", "padding ".repeat(500)));
    let rest = (0..5000).map(|_| Message::user("the server"));
    let messages = items([first].into_iter().chain(rest));
    assert_eq!(ids(&search("the quokka server", &messages))[..2], ["0", "5000"]);
}

#[test]
fn an_entry_repeated_in_a_successor_is_one_hit() {
    let messages = items([Message::user("quokka"), Message::user("quokka")]);
    assert_eq!(ids(&search("quokka", messages.iter().chain(&messages))), ["1", "0"]);
}

#[test]
fn a_hit_shows_the_match_on_one_clean_line() {
    let text = format!("{}\u{1b}\nthe quokka\r\nsmiled {}", "é ".repeat(400), "ü ".repeat(400));
    let message = Message::user(text).with_timestamp(UNIX_EPOCH + Duration::from_millis(1500));
    let hit = search("quokka", &items([message])).remove(0);
    assert!(hit.excerpt().contains("é the quokka smiled ü"));
    assert!(hit.excerpt().chars().count() <= 242);
    let expected =
        json!({ "entryId": "0", "role": "user", "timestamp": 1500, "excerpt": hit.excerpt() });
    assert_eq!(json!(hit), expected);
}
