//! The hidden set-up that the doc examples of `Sessions`, `Turn` and `Reader` share.

/// Expands to the hidden first lines of a doc example, which open an `async` block.
///
/// The example closes the block with `# Ok::<(), turnkeep::Error>(()) }).unwrap();`.
///
/// | Argument | Defines |
/// | --- | --- |
/// | `nothing` | no variable |
/// | `sessions` | `sessions`, `clock`, `request`, `inbound`, and `key` with one finished exchange |
/// | `long_history` | the same, with 20 more exchanges, which is enough to compact |
/// | `turn`, `long_turn` | either of those, and a new `turn` on `key` |
/// | `reader` | `sessions`, and a `reader` of `key` |
macro_rules! given {
    (nothing) => {
        "# futures_lite::future::block_on(async {"
    };
    (sessions) => {
        concat!(
            given!(nothing),
            r#"
# let clock = turnkeep::ManualClock::new(std::time::SystemTime::now());
# let builder = turnkeep::Sessions::builder(turnkeep::Memory::new()).clock(clock.clone());
# let sessions = builder.summarizer(turnkeep::Extractive).build()?;
# let model = turnkeep::Model::new(turnkeep::Api::OpenAiChat, "gpt-4o", 128_000);
# let request = turnkeep::Request::new(model);
# let inbound = turnkeep::Inbound::direct("telegram", "5550101");
# let key = {
#     let mut turn = sessions.begin(&inbound).await?;
#     turn.append(turnkeep::Message::user("What is the capital of Norway?")).await?;
#     turn.append(turnkeep::Message::assistant("Oslo.")).await?;
#     turn.finish().await?.key().clone()
# };"#
        )
    };
    (long_history) => {
        concat!(
            given!(sessions),
            r#"
# let mut earlier = sessions.begin(&inbound).await?;
# for day in 1..=20 {
#     earlier.append(turnkeep::Message::user(format!("Plan day {day} of the trip."))).await?;
#     earlier.append(turnkeep::Message::assistant("Walk along the fjord. ".repeat(200))).await?;
# }
# earlier.finish().await?;"#
        )
    };
    (turn) => {
        concat!(given!(sessions), "\n# let mut turn = sessions.begin(&inbound).await?;")
    };
    (long_turn) => {
        concat!(given!(long_history), "\n# let mut turn = sessions.begin(&inbound).await?;")
    };
    (reader) => {
        concat!(given!(sessions), "\n# let reader = sessions.reader(&key).await?.unwrap();")
    };
}
