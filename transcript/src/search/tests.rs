use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::*;
use crate::{Block, Item, MediaSource, Message, Sender};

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
    assert_eq!(ids(&search("the quokka server", &messages))[..2], ["0", "1"]);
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

fn said(texts: &[&str]) -> Vec<Item> {
    items(texts.iter().map(Message::user))
}

/// Puts enough between the messages that none is another's neighbour. Their ids go up by five.
fn apart(messages: impl IntoIterator<Item = Message>) -> Vec<Item> {
    let padded = |message| [message].into_iter().chain(vec![Message::assistant("Noted."); 4]);
    items(messages.into_iter().flat_map(padded))
}

#[test]
fn stop_words_count_only_as_names_or_when_nothing_else_is_left() {
    let messages = said(&["to be or not to be", "a quokka", "ask Will", "call is_open", "my son"]);
    let cases = [
        ("What is the quokka to do?", vec!["1"]),
        ("WHAT IS THE QUOKKA TO DO?", vec!["1"]),
        ("not to be", vec!["0"]),
        ("Where did Will go?", vec!["2"]),
        ("Where will they go?", vec![]),
        ("is_closed", vec!["3"]),
        ("son birthday", vec!["4"]),
        ("Où est son chat et le quokka ?", vec!["1"]),
    ];
    for (query, expected) in cases {
        assert_eq!(ids(&search(query, &messages)), expected, "{query}");
    }
}

#[test]
fn a_word_matches_by_its_stem_in_the_language_of_the_query() {
    let cases = [
        ("running", "she runs"),
        ("Who tried it?", "I will try"),
        ("dying", "it died"),
        ("Wo sind die Häuser?", "ein Haus"),
        ("¿Dónde están los que comen?", "vamos a comer"),
        ("Qui aime les films ?", "nous aimerons"),
        ("новый", "в новой"),
        ("γάτες", "η γάτα"),
        ("लड़कों", "लड़का"),
    ];
    let messages = items(cases.iter().map(|(_, text)| Message::user(text)));
    for (index, (query, _)) in cases.iter().enumerate() {
        assert_eq!(ids(&search(query, &messages)), [index.to_string()], "{query}");
    }
}

#[test]
fn the_word_beats_its_stem_which_beats_its_first_letters() {
    let messages = apart(["we painted it", "we paint it!!", "we paintball!"].map(Message::user));
    assert_eq!(ids(&search("painted", &messages)), ["0", "5", "10"]);
}

#[test]
fn a_term_counts_for_less_from_four_messages_on_either_side() {
    let mut texts = ["a boat"; 13];
    texts[6] = "Lisbon";
    let mut search = Search::new("boat Lisbon").with_limit(10);
    said(&texts).iter().for_each(|item| search.feed(item));
    assert_eq!(ids(&search.finish()), ["6", "7", "5", "8", "4", "9", "3", "10", "2", "12"]);
}

#[test]
fn messages_of_different_sessions_are_not_neighbours() {
    let messages = said(&["Lisbon", "a boat", "a boat"]);
    let mut search = Search::new("boat Lisbon");
    search.begin_session(Some("old"));
    search.feed(&messages[0]);
    search.begin_session(None);
    messages[1..].iter().for_each(|item| search.feed(item));
    let hits = search.finish();
    assert_eq!(ids(&hits), ["0", "2", "1"]);
    assert_eq!((hits[0].earlier_session(), hits[1].earlier_session()), (Some("old"), None));
}

#[test]
fn a_month_or_year_matches_when_a_message_was_written() {
    let on = |day: &str| {
        let time: jiff::Timestamp = format!("{day}T12:00:00Z").parse().unwrap();
        Message::user("We hiked").with_timestamp(time.try_into().unwrap())
    };
    let messages = apart(["2022-05-03", "2022-06-03", "2023-05-03", "2023-07-03"].map(on));
    let cases = [
        ("Where did we hike in June?", "5"),
        ("hike in may", "10"),
        ("hikes on May 3, 2022", "0"),
        ("hike 2022-05", "0"),
        ("hike 2022", "5"),
        ("What happened in June?", "5"),
        ("May we hike?", "15"),
        ("where we may hike", "15"),
    ];
    for (query, best) in cases {
        assert_eq!(ids(&search(query, &messages))[0], best, "{query}");
    }
    assert_eq!(search("walrus 2022", &items([on("2022-05-03"), on("2022-06-03")])), []);
}

#[test]
fn a_sender_matches_by_name_or_id_and_beats_a_mention() {
    let (ada, bob) = (Sender::new("U41").with_name("Ada"), Sender::new("U42"));
    let messages = items([
        Message::user("I will bring some seeds").with_sender(&ada),
        Message::user("Ada, seeds?").with_sender(&bob),
        Message::assistant("Seeds it is"),
    ]);
    let hits = search("What did Ada say about seeds?", &messages);
    assert_eq!((ids(&hits)[0], hits[0].sender()), ("0", Some(&ada)));
    assert_eq!(json!(hits[0])["sender"], json!({ "id": "U41", "name": "Ada" }));
    assert_eq!(ids(&search("u42", &messages)), ["1"]);
}

#[test]
fn a_file_is_found_by_its_name() {
    let file = Block::media("application/pdf", MediaSource::Base64("cXVva2th"));
    let messages = items([Message::user_blocks([file.with_name("lease-2019.pdf")])]);
    assert_eq!(search("lease", &messages)[0].excerpt(), "lease-2019.pdf");
}

#[test]
fn any_text_finds_itself_in_any_language() {
    let letters: Vec<char> =
        "aeiysnlrtgéßøłıİйиаяьёςάηकों्ि数ﷺ\u{301}\u{345}_-'1  ".chars().collect();
    let openings = [
        "",
        "los que",
        "les dans",
        "der und",
        "não uma",
        "che gli",
        "het een",
        "och att",
        "og af",
        "ikke meg",
        "että olen",
        "egy hogy",
        "sunt pentru",
        "bu için",
    ];
    let mut random = fastrand::Rng::with_seed(18);
    for opening in openings.iter().cycle().take(280) {
        let text: String = (0..80).map(|_| letters[random.usize(..letters.len())]).collect();
        let text = format!("{opening} {text}");
        assert_eq!(ids(&search(&text, &said(&[&text]))), ["0"], "{text}");
    }
}

#[test]
fn a_query_of_thousands_of_words_goes_by_its_first() {
    let word = |number: usize| -> String {
        [number % 26, number / 26 % 26, number / 676]
            .map(|at| char::from(b'a' + at as u8))
            .iter()
            .collect()
    };
    let words: Vec<_> = (0..3000).map(|number| format!("q{}x", word(number))).collect();
    let query = words.join(" ");
    assert_eq!(ids(&search(&query, &said(&[&query, &words[60], &words[100]]))), ["0", "1"]);
}
