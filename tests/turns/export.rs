//! Exporting a whole conversation, and paging a message that is too large to show.

use turnkeep::{Export, Message, Reader};

use crate::harness::*;
use crate::pruning::picture;

fn chunks(mut export: Export) -> Vec<Vec<u8>> {
    std::iter::from_fn(|| block_on(export.next_chunk()).unwrap()).collect()
}

#[test]
fn a_page_keeps_the_caption_of_a_large_image_and_names_the_entry_that_has_it() {
    let host = Host::new("{}");
    let [id] = host.store([picture(400_000)]);
    let note = format!("[image/png not shown; fetch the entry {:?} for it]", id.as_str());
    assert_eq!(host.history(&sender_key()), [format!("Look.\n{note}")]);
}

#[test]
fn a_transcript_has_every_branch_and_file_and_opens_where_the_session_stands() {
    for config in ["{}", SUCCESSORS] {
        let host = Host::new(config).window(8000);
        let [image, old] = host.store([picture(400_000), Message::assistant("A cat.")]);
        block_on(host.begin().rewind(&old)).unwrap();
        let [new] = host.store([Message::assistant("A dog.")]);
        host.bury();
        host.bury();
        host.say("Last");

        let path = host.state.path().join("export.jsonl");
        std::fs::write(&path, chunks(block_on(host.reader().export()).unwrap()).concat()).unwrap();
        let exported = block_on(Reader::open(&path)).unwrap();
        assert_eq!(block_on(exported.needed_repairs()).unwrap().map(|_| config), None);
        assert_eq!(block_on(exported.alternatives(&new)).unwrap(), [old, new]);
        let whole = block_on(exported.entry(&image)).unwrap().unwrap();
        assert_eq!(whole.message().unwrap().blocks(), picture(400_000).blocks());
        let page = block_on(exported.tail(99)).unwrap();
        let roles = page.items().iter().map(|item| item.message().role());
        assert_eq!(roles.filter(|role| *role != turnkeep::Role::CompactionSummary).count(), 20);
        let context = block_on(exported.context()).unwrap();
        assert_eq!(
            context.items().last(),
            block_on(host.reader().context()).unwrap().items().last()
        );
    }
}

#[test]
#[cfg(feature = "wire")]
fn a_providers_format_has_every_original_message_in_bounded_chunks() {
    use turnkeep::{Api, Block, Model};

    let host = Host::new(SUCCESSORS).window(8000);
    host.store([picture(6_000_000), Message::assistant("A large one.")]);
    host.bury();
    for number in 0..110 {
        let (id, arguments) = (format!("c{number}"), serde_json::json!({}));
        let call = Message::assistant_blocks([Block::tool_call(&id, "read", arguments)]);
        let result = Message::tool_result(&id, "read", "walrus");
        host.store([picture(40_000), call, result, Message::assistant("Seen.")]);
    }
    for (api, field) in [
        (Api::AnthropicMessages, "messages"),
        (Api::OpenAiChat, "messages"),
        (Api::OpenAiResponses, "input"),
        (Api::Gemini, "contents"),
        (Api::BedrockConverse, "messages"),
    ] {
        let chunks =
            chunks(block_on(host.reader().export_for(&Model::new(api, "any", 8000))).unwrap());
        assert!(chunks.len() > 4 && chunks[1..].iter().all(|chunk| chunk.len() < 2 << 20));
        let text = String::from_utf8(chunks.concat()).unwrap();
        let history: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert_eq!(history[field].as_array().unwrap().len(), 2 + 8 + 440, "{api}");
        assert_eq!(
            [text.matches("iVBORw0KGgo").count(), text.matches("walrus").count()],
            [111, 110]
        );
        assert!(!text.contains("omitted") && !text.contains("(continue)"), "{api}");
    }
}
