//! Reasoning that is valid only while all before it is unchanged.

use std::time::Duration;

use crate::chat::*;

/// A provider that refuses a signature behind an edit, a gap in the reasoning, and reasoning that comes back.
struct Strict {
    chat: Chat,
    /// For each signature, the request that it answered.
    prefixes: Vec<Value>,
    oldest_allowed: usize,
}

impl Strict {
    fn new() -> Self {
        let chat = Chat::forgetful(
            Model::new(Api::AnthropicMessages, "claude-opus-5-5", 200_000).with_reasoning(true),
        );
        Self { chat, prefixes: Vec::new(), oldest_allowed: 0 }
    }

    /// Has one exchange, and returns the signatures that its request carried.
    fn ask(&mut self, question: Message) -> Vec<usize> {
        self.chat.append(question);
        let body =
            json!(self.chat.prompt().body().with_cache(turnkeep::providers::CacheMarks::Off));
        let (mut prefix, mut carried) =
            (vec![body["system"].clone(), body["tools"].clone()], Vec::new());
        for block in body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["content"].as_array().unwrap())
        {
            match block["signature"].as_str().map(|signature| signature.parse::<usize>().unwrap()) {
                Some(number) => {
                    assert_eq!(
                        json!(prefix),
                        self.prefixes[number],
                        "signature {number} is behind an edit"
                    );
                    carried.push(number);
                }
                None => prefix.push(block.clone()),
            }
        }
        let (next, oldest) =
            (self.prefixes.len(), carried.first().copied().unwrap_or(self.prefixes.len()));
        assert!(
            carried.iter().copied().eq(oldest..next) && oldest >= self.oldest_allowed,
            "{carried:?}"
        );
        self.oldest_allowed = oldest;
        self.prefixes.push(json!(prefix));
        let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": next.to_string()});
        self.chat.step(json!({"content": [thought, {"type": "text", "text": "Noted."}]}));
        carried
    }

    fn say(&mut self) -> Vec<usize> {
        self.ask(Message::user("And?"))
    }
}

#[test]
fn an_old_image_stays_while_the_cache_is_warm_and_then_goes_with_the_reasoning() {
    let mut model = Strict::new();
    model.ask(Message::user_blocks([Block::image("image/png", PNG)]));
    for turns in 1..6 {
        assert_eq!(model.say().len(), turns);
    }
    assert!(model.chat.prompt().has_images());
    model.chat.clock.advance(Duration::from_hours(2));
    assert_eq!(model.say(), [0_usize; 0]);
    assert!(!model.chat.prompt().has_images());
    assert_eq!(model.say(), [6]);
}

#[test]
fn no_signature_follows_any_kind_of_edit() {
    let edits: [fn(&mut Chat); 5] = [
        |chat| chat.request = chat.request.clone().with_system("Be brief."),
        |chat| chat.request = chat.request.clone().with_tools([]),
        |chat| {
            chat.request = chat.request.clone().with_one_off_messages([Message::user("It is May.")])
        },
        |chat| {
            let second = chat.turn.branch().items()[2].entry_id().cloned().unwrap();
            block_on(chat.turn.exclude(&second)).unwrap();
        },
        |chat| _ = block_on(chat.turn.compact(&chat.request, None)).unwrap(),
    ];
    for edit in edits {
        let mut model = Strict::new();
        let unedited = model.chat.request.clone();
        for _ in 0..3 {
            model.ask(Message::user(prose(900)));
        }
        edit(&mut model.chat);
        model.say();
        model.chat.request = unedited;
        model.say();
        assert!(model.say().contains(&4));
    }
}

#[test]
fn a_call_to_another_model_costs_no_reasoning() {
    let mut model = Strict::new();
    model.say();
    let usual_request = model.chat.request.clone();
    model.chat.switch_to(usual(Api::OpenAiChat));
    model.chat.append(Message::user("And?"));
    model.chat.step(json!({"choices": [{"message": {"content": "No."}}]}));
    model.chat.request = usual_request;
    assert_eq!(model.say(), [0]);
}
