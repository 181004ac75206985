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
    for text in ["No,", "{\"name", "\"Not", "<b", "<think>hm</think> Yes", "لا"] {
        assert_eq!(SilentFilter::new().push(text), text);
    }
}

#[test]
fn an_opening_token_silences_what_follows_it() {
    assert_eq!(deliverable("NO_REPLY more text"), None);
    assert_eq!(deliverable("NO_REPLYNO_REPLY"), None);
    assert_eq!(deliverable("NO_REPLY_ADDRESS is unset"), Some("NO_REPLY_ADDRESS is unset"));
}

#[test]
fn emphasis_that_closes_before_a_final_token_is_kept() {
    assert_eq!(deliverable("**Done** NO_REPLY"), Some("**Done**"));
}

#[test]
fn any_chunking_adds_up_to_the_whole_reply() {
    let pieces: Vec<&str> =
        "NO_REPLY|no_reply|NO_|N|REPLY| | |\n|\u{3000}|*|**|_|.|a|7|é|字|\"|\\n|{\"action\":|}|\
         <think>|</think>|<THINKING>|</thinking>|<"
            .split('|')
            .collect();
    let mut random = fastrand::Rng::with_seed(23);
    for _ in 0..30_000 {
        let reply: String =
            (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let chunks = reply.split_inclusive(|_| random.bool()).collect::<Vec<_>>();
        assert_eq!(streamed(chunks), deliverable(&reply).unwrap_or_default(), "{reply:?}");
    }
}

#[test]
fn long_held_runs_come_out_whole() {
    for (opening, filler) in [("a", " "), ("a", "*"), ("<think>", ">"), ("{", " ")] {
        let run = std::iter::repeat_n(filler, 100_000);
        let shown = streamed([opening].into_iter().chain(run).chain(["z"]));
        assert_eq!(shown.len(), opening.len() + 100_001);
    }
}

mod vectors {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::vector_files::check;

    #[derive(Deserialize)]
    struct Input {
        text: String,
    }

    #[test]
    fn silent_reply() {
        check("silent_reply", &[], |Input { text }| json!({ "deliver": deliverable(&text) }));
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
