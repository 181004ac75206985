use super::*;

fn streamed<'a>(chunks: impl IntoIterator<Item = &'a str>) -> String {
    let mut filter = SilentFilter::new();
    let shown: String = chunks.into_iter().map(|chunk| filter.push(chunk).to_owned()).collect();
    shown + &filter.finish()
}

#[test]
fn a_token_in_pieces_shows_nothing() {
    assert_eq!(streamed(["N", "O", "_REPLY"]), "");
    assert_eq!(streamed(["<thi", "nk>hm</think>\n", "no_reply"]), "");
    assert_eq!(streamed(["{ \"act", "ion\": \" NO_", "REPLY\\n\" }"]), "");
}

#[test]
fn text_is_released_as_soon_as_it_cannot_be_the_token() {
    for text in ["No,", "{\"name", "\"Not", "<b", "<think>hm</think> Yes", "لا", "**B", "no_reply@s"]
    {
        assert_eq!(SilentFilter::new().push(text), text);
    }
}

#[test]
fn an_opening_token_silences_what_follows_it() {
    assert_eq!(deliverable("NO_REPLY more text"), None);
    assert_eq!(deliverable("**NO_REPLY**: nothing is new"), None);
    assert_eq!(deliverable("NO_REPLYNO_REPLY"), None);
    assert_eq!(deliverable("NO_REPLY_ADDRESS is unset"), Some("NO_REPLY_ADDRESS is unset"));
}

#[test]
fn a_token_inside_emphasis_or_punctuation_is_silent() {
    let forms =
        "**@**|_@_|`@`|@.|[@]|(@)|“@”|@。|**@.**|[ @ ]|> @|```\n@\n```|@ @|<think>a</think>*@*";
    for form in forms.split('|') {
        for token in ["NO_REPLY", "no_reply"] {
            assert_eq!(deliverable(&form.replace('@', token)), None, "{form}");
        }
    }
}

#[test]
fn a_final_token_is_cut_with_its_emphasis_and_punctuation() {
    for (reply, shown) in [
        ("Saved. **NO_REPLY**", "Saved."),
        ("Saved.**NO_REPLY**", "Saved."),
        ("Saved (NO_REPLY).", "Saved"),
        ("Saved. NO_REPLY NO_REPLY", "Saved."),
        ("*Saved!* _no_reply_", "*Saved!*"),
        ("Saved\nNo_Reply", "Saved"),
        ("已保存。NO_REPLY", "已保存。"),
        ("👍 NO_REPLY", "👍"),
        ("```\nls\n```\n`NO_REPLY`", "```\nls\n```"),
    ] {
        assert_eq!(deliverable(reply), Some(shown));
    }
}

#[test]
fn a_name_that_holds_the_token_is_delivered_whole() {
    for reply in [
        "no_reply@shop.example is the address to allow.",
        "NO_REPLY@shop.example is the address to allow.",
        "NO_REPLY.txt holds the list.",
        "no_reply-list",
        "no_reply10 files changed",
        "no_reply is the mailbox.",
        "The mailbox is called no_reply",
        "The mailbox is called `No_Reply`.",
        "@no_reply",
        "- no_reply\n- support",
        "Set $NO_REPLY",
        "Set MAIL_NO_REPLY",
        "Call send(NO_REPLY)",
        r#"{"status": "NO_REPLY"}"#,
    ] {
        assert_eq!(deliverable(reply), Some(reply));
    }
}

#[test]
fn emphasis_that_closes_before_a_final_token_is_kept() {
    assert_eq!(deliverable("**Done** NO_REPLY"), Some("**Done**"));
}

#[test]
fn any_chunking_adds_up_to_the_whole_reply() {
    let pieces: Vec<&str> =
        "NO_REPLY|no_reply|NO_|N|REPLY| | |\n|\u{3000}|*|**|_|.|a|7|é|字|\"|\\n|{\"action\":|}|\
         <think>|</think>|<THINKING>|</thinking>|<|(|)|`|@|-|,|。|“|👍|{|No_Reply|Saved. "
            .split('|')
            .collect();
    let mut random = fastrand::Rng::with_seed(23);
    for _ in 0..100_000 {
        let reply: String =
            (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let chunks = reply.split_inclusive(|_| random.bool()).collect::<Vec<_>>();
        assert_eq!(streamed(chunks), deliverable(&reply).unwrap_or_default(), "{reply:?}");
    }
}

#[test]
fn long_held_runs_come_out_whole() {
    for (opening, filler) in [("a", " "), ("a", "*"), ("<think>", ">"), ("{", " "), ("(", "*")] {
        let run = std::iter::repeat_n(filler, 100_000);
        let shown = streamed([opening].into_iter().chain(run).chain(["z"]));
        assert_eq!(shown.len(), opening.len() + 100_001);
    }
}

#[test]
fn a_long_run_of_final_tokens_is_cut_whole() {
    let run = std::iter::repeat_n(" **no_reply.**", 50_000);
    assert_eq!(streamed(["Saved."].into_iter().chain(run)), "Saved.");
}

mod vectors {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use turnkeep_testkit::vectors::check;

    #[derive(Deserialize)]
    struct Input {
        text: String,
    }

    #[test]
    fn silent_reply() {
        let glued = ["edge-14", "edge-15", "random-1", "random-7", "random-13"]
            .map(|name| (name, "a token that runs into the next word is not a word of its own"));
        check("silent_reply", &glued, |Input { text }| json!({ "deliver": deliverable(&text) }));
    }

    #[test]
    fn silent_stream() {
        check("silent_stream", &[], |Input { text }| {
            let mut filter = SilentFilter::new();
            filter.push(&text);
            json!({ "hold": filter.is_holding() })
        });
    }
}
