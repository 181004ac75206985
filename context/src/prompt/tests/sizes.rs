use super::*;

/// One exchange that the provider counted as 20,000 tokens, and the next question.
fn counted_session() -> Session {
    let mut session = Session::new(claude(100_000), PruningSettings::default());
    session.append(Message::user("Read it."));
    session.send();
    session.read(30_000);
    session.send();
    session
        .reply(Message::assistant("Done.").with_usage(Usage::new(10, 90).with_cache_read(19_900)));
    session.append(Message::user("Thanks."));
    session
}

#[test]
fn the_size_is_the_last_count_and_an_estimate_of_what_followed() {
    let mut session = counted_session();
    let tail = session.estimator.messages(&session.items[4..]);
    for _retry in 0..2 {
        let size = session.send().report().size().context();
        assert_eq!((size.reported(), size.estimated()), (20_000, tail));
    }
}

#[test]
fn a_count_is_void_from_the_cut_until_the_next_reply() {
    let mut session = counted_session();
    session.send();
    session.reduce(Reduction::Tokens(1000));
    for _retry in 0..2 {
        let size = *session.send().report().size();
        assert_eq!(size.context().reported(), 0);
        assert_eq!(
            size.context().total(),
            size.system_tokens() + size.tool_tokens() + size.message_tokens()
        );
        session.restart();
    }
    session.reply(Message::assistant("Welcome.").with_usage(Usage::new(9000, 0)));
    assert_eq!(session.with_input(PromptBuilder::measure).context().total(), 9000);
}

#[test]
fn a_count_is_corrected_for_a_changed_system_prompt() {
    let mut session = counted_session();
    let before = *session.shape().size();
    let addition = "Remember the garden. ".repeat(200);
    let built = session.with_input(|builder, input| {
        builder.build(&PromptInput { system_addition: &addition, ..*input })
    });
    let grown = built.size().system_tokens() - before.system_tokens();

    assert!(grown > 800 && built.prompt.system().ends_with("garden.\n\nBe brief."));
    assert_eq!(built.size().context().total(), before.context().total() + grown);
    assert_eq!(prefix_change(&built.prompt), Some(PrefixChange::SystemPrompt));

    session.request = session.request.clone().with_tools([]);
    assert_eq!(session.shape().size().context().reported(), 20_000 - before.tool_tokens());
}

#[test]
fn another_programs_count_is_trusted_and_another_models_is_not() {
    let mut session = counted_session();
    session.fingerprint = None;
    assert_eq!(session.send().report().size().context().reported(), 20_000);

    session.switch_to(Model::new(Api::OpenAiChat, "gpt-4o", 100_000));
    assert_eq!(session.send().report().size().context().reported(), 0);
}

#[test]
fn a_warm_call_shares_every_message_with_the_last() {
    let mut session = Session::new(claude(20_000), pruning());
    let first = session.turn(photo(100), &[30_000; 12]).remove(12);
    let second = &session.turn(Message::user("Next."), &[])[0];
    assert!(first.messages().zip(second.messages()).all(|(old, new)| old.is_same(new)));
}

#[test]
fn the_output_limit_suits_the_window_and_the_model() {
    assert_eq!(Request::new(claude(2048)).max_output_tokens(), 512);
    let limited = Request::new(claude(200_000).with_max_output_tokens(1000));
    assert_eq!(limited.with_max_output_tokens(5000).max_output_tokens(), 1000);
}
