use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn sent(model: &Model, images: impl IntoIterator<Item = Block>) -> RepairedHistory {
    repair(model, &[Message::user_blocks(images)])
}

#[test]
fn an_image_that_the_provider_would_refuse_becomes_a_note() {
    let heavy = Block::image("image/png", STANDARD.encode(png_bytes(10, 3_800_000)));
    let cases = [
        (png(8001), "too large for this model"),
        (heavy, "too large for this model"),
        (Block::image("image/bmp", STANDARD.encode("BM......")), "unsupported format"),
        (Block::image("image/png", "iVBORw0KGgo!"), "corrupted base64 payload"),
    ];
    for (image, why) in cases {
        assert_eq!(sent(&converse(), [image]).script(), [format!("user: [image omitted: {why}]")]);
    }
    assert_eq!(sent(&converse(), [png(8000)]).repairs, []);
}

#[test]
fn a_wrong_media_type_and_wrapped_base64_are_corrected() {
    let mut wrapped = STANDARD.encode(png_bytes(10, 33));
    wrapped.insert_str(8, "\r\n");
    let images = [png(10).with_field("mimeType", "image/jpeg"), Block::image("image/png", wrapped)];
    assert_eq!(sent(&claude(), images).message(0).blocks(), [png(10), png(10)]);
}

#[test]
fn a_text_only_model_gets_one_note_for_each_run_of_images() {
    let repaired = sent(&gpt().with_images(false), [png(1), png(2), Block::text("and"), png(3)]);
    let note = "[image omitted: this model does not read images]";
    assert_eq!(repaired.script(), [format!("user: {note} + and + {note}")]);
}

#[test]
fn the_hosts_resizer_is_asked_once_and_only_for_large_images() {
    #[derive(Default)]
    struct Shrinker(AtomicUsize);
    impl ImageResizer for Shrinker {
        fn resize(&self, request: ResizeRequest<'_>) -> Option<Vec<u8>> {
            self.0.fetch_add(1, Ordering::Relaxed);
            Some(png_bytes(request.max_side(), 33))
        }
    }
    let (mut hygiene, shrinker) = (Hygiene::default(), Arc::new(Shrinker::default()));
    hygiene.set_resizer(shrinker.clone());
    let history = items(&[Message::user_blocks([png(9000), png(100)])]);
    for _ in 0..2 {
        assert_eq!(
            hygiene.apply(&history, &claude(), true).message(0).blocks(),
            [png(1200), png(100)]
        );
    }
    assert_eq!(shrinker.0.load(Ordering::Relaxed), 1);
}

#[test]
fn too_many_images_lose_the_oldest_in_batches() {
    let kept = |count, side| sent(&claude(), (0..count).map(|_| png(side))).image_count();
    assert_eq!([100, 101, 110, 111].map(|count| kept(count, 2000)), [100, 91, 100, 91]);
    assert_eq!([20, 21].map(|count| kept(count, 2001)), [20, 11]);
    assert_eq!(sent(&claude(), (1..=101).map(png)).message(0).blocks().last(), Some(&png(101)));
    assert_eq!(sent(&converse(), (1..=25).map(png)).image_count(), 20);
}

#[test]
fn images_follow_the_run_of_results_where_results_hold_only_text() {
    let history =
        [user("go"), calls(&["a", "b"]), result("a", "").with_blocks([png(1)]), result("b", "ok")];
    assert_eq!(
        repair(&gpt(), &history).script()[2..],
        [
            "a: [attached after the tool results]",
            "b: ok",
            "user: Attachments from the tool results above: + image/png"
        ]
    );
    assert_eq!(repair(&claude(), &history).script()[2..], ["a: image/png", "b: ok"]);
}

#[test]
fn claude_gets_the_image_of_a_failed_tool_after_the_results() {
    let failed = Message::tool_error("a", "read", "").with_blocks([Block::text("No."), png(8)]);
    for model in [claude(), converse()] {
        let script = repair(&model, &[user("go"), calls(&["a"]), failed.clone()]).script();
        assert_eq!(
            script[2..],
            ["a: No.", "user: Attachments from the tool results above: + image/png"]
        );
    }
}
