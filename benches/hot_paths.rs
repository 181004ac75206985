//! The work that turnkeep does in memory, with no disk in the way: `cargo bench --bench hot_paths`

use std::time::{Duration, UNIX_EPOCH};

use divan::Bencher;
use divan::counter::BytesCount;
use serde_json::json;
use turnkeep::pruning::{Estimator, Pass, PruningMode, PruningSettings};
use turnkeep::transcript::{Branch, Header, Index, Item, TailLimits, tail};
use turnkeep::{Api, Block, Draft, Message, Model, Request, Row, SessionKey};
use turnkeep_context::internal::{CutLog, PromptBuilder, PromptInput};
use turnkeep_session_store::internal::Document;

const WINDOW: u64 = 200_000;
const CODE: &str = "\tlet sown = bed.sow(\"peas\", March)?; // two inches deep\n";

fn main() {
    // `cargo test --all-targets` starts this program too, without the flag.
    if std::env::args().any(|argument| argument == "--bench") {
        divan::main();
    }
}

/// About 150,000 tokens of questions, calls, results of many sizes and answers.
fn messages() -> Vec<Message> {
    let turn = |number: usize| {
        let call = format!("call_{number}");
        [
            Message::user("Where are the peas sown, and is that deep enough?"),
            Message::assistant_blocks([Block::tool_call(&call, "read", json!({"path": "bed.rs"}))]),
            Message::tool_result(&call, "read", CODE.repeat(1 << (number % 9))),
            Message::assistant(
                "In the first bed, at the depth that the packet asks for. ".repeat(9),
            ),
        ]
    };
    (0..100).flat_map(turn).collect()
}

fn encode(messages: Vec<Message>) -> Vec<u8> {
    let (header, drafts) = (Header::new("bench", ".", UNIX_EPOCH), messages.into_iter());
    Branch::empty().stage(drafts.map(Draft::message), UNIX_EPOCH, &header).unwrap().bytes().to_vec()
}

fn items() -> Vec<Item> {
    Branch::resume().run(&encode(messages())).unwrap().items().to_vec()
}

fn shape(builder: &mut PromptBuilder, items: &[Item]) -> turnkeep::Prompt {
    let request = Request::new(Model::new(Api::AnthropicMessages, "claude-opus-4-5", WINDOW));
    let (cut_log, settings) = (CutLog::default(), PruningSettings::default());
    let estimator = Estimator::default();
    let input = PromptInput::new(items, &cut_log, &request, &settings, &estimator, UNIX_EPOCH);
    builder.build(&input).prompt
}

#[divan::bench]
fn encode_lines(bencher: Bencher) {
    let bytes = BytesCount::of_slice(&encode(messages()));
    bencher.counter(bytes).with_inputs(messages).bench_values(encode);
}

#[divan::bench]
fn resume(bencher: Bencher) {
    let log = encode(messages());
    bencher.counter(BytesCount::of_slice(&log)).bench(|| Branch::resume().run(&log).unwrap());
}

#[divan::bench]
fn last_page(bencher: Bencher) {
    let log = encode(messages());
    bencher.bench(|| tail(TailLimits::new(50)).run(&log).unwrap());
}

#[divan::bench]
fn build_index(bencher: Bencher) {
    let log = encode(messages());
    bencher.counter(BytesCount::of_slice(&log)).bench(|| Index::build().run(&log).unwrap());
}

#[divan::bench]
fn estimate_text(bencher: Bencher) {
    let (text, estimator) = (CODE.repeat(1000), Estimator::default());
    bencher.counter(BytesCount::of_str(&text)).bench(|| estimator.text(divan::black_box(&text)));
}

#[divan::bench]
fn plan_pruning(bencher: Bencher) {
    let settings = PruningSettings::default().with_mode(PruningMode::AllModels);
    let much_later = UNIX_EPOCH + Duration::from_secs(3600);
    let pass = Pass::new(&settings, WINDOW).with_clock(Some(UNIX_EPOCH), much_later);
    bencher.with_inputs(messages).bench_refs(|messages| pass.plan(messages));
}

#[divan::bench]
fn shape_first_prompt(bencher: Bencher) {
    bencher.with_inputs(items).bench_refs(|items| shape(&mut PromptBuilder::default(), items));
}

#[divan::bench]
fn shape_next_prompt(bencher: Bencher) {
    let (items, mut builder) = (items(), PromptBuilder::default());
    shape(&mut builder, &items);
    bencher.bench_local(|| shape(&mut builder, &items));
}

#[divan::bench]
fn serialize_body(bencher: Bencher) {
    let prompt = shape(&mut PromptBuilder::default(), &items());
    bencher.bench(|| serde_json::to_vec(&prompt.body()).unwrap());
}

/// A reply of 10,000 events with two words each, which arrives in pieces of 4 KiB.
#[divan::bench(args = Api::ALL)]
fn read_stream(bencher: Bencher, api: &Api) {
    let events = turnkeep_testkit::streams::events(api.as_str()).into_iter();
    let is_words = |event: &[u8]| String::from_utf8_lossy(event).contains(r#""Frost at ""#);
    let body: Vec<u8> =
        events.flat_map(|event| event.repeat(if is_words(&event) { 10_000 } else { 1 })).collect();
    let model = Model::new(*api, "bench", WINDOW);
    bencher.counter(BytesCount::of_slice(&body)).bench(|| {
        let mut stream = model.reply_stream();
        let deltas: usize = body.chunks(4096).map(|piece| stream.push(piece).unwrap().len()).sum();
        (deltas, stream.finish(UNIX_EPOCH).unwrap())
    });
}

#[divan::bench(args = [500, 5000])]
fn print_store_after_one_change(bencher: Bencher, rows: usize) {
    let key = |number: usize| SessionKey::new(&format!("agent:main:direct:{number}"));
    let mut row = Row::default();
    row.set("label", CODE.repeat(16)).unwrap();
    let mut store = Document::default();
    for number in 0..rows {
        store.insert(key(number), row.clone());
    }
    bencher.bench_local(|| {
        store.insert(key(0), row.clone());
        store.to_string()
    });
}
