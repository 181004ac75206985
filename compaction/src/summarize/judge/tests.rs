use serde_json::Value;
use turnkeep_testkit::skip;

use super::*;

fn chat(user: &str, assistant: &str) -> [Quote; 2] {
    [Quote::new(Speaker::User, user), Quote::new(Speaker::Assistant, assistant)]
}

fn english() -> [Quote; 2] {
    chat(
        "The shed key is 8812. When should I prune the apple trees by the fence?",
        "Answer 1. Prune the apple trees in February, and burn the cuttings.",
    )
}

/// Asserts the verdict on each reply, and names all that get another.
fn assert_all(history: &[Quote], verdict: Result<(), Flaw>, replies: &[&str]) {
    let verdicts = replies.iter().map(|reply| (reply, check_summary(reply, history)));
    let wrong: Vec<_> = verdicts.filter(|(_, found)| *found != verdict).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_refusal_is_no_summary_even_if_it_names_the_topic() {
    let refusals = [
        "I’m unable to summarise this chat about pruning the apple trees by the fence.",
        "Thanks for sharing. Unfortunately, I won't be doing that. The user gave a shed key.",
        "The user shared a shed key and asked about apple trees. So I cannot write a summary.",
        "As an AI assistant, summarising keys is beyond me.",
        "This conversation cannot be summarized.",
        "## Summary\nSorry, that is not possible.",
        "## Decisions\nI can't help with that.\n## Open TODOs\nNone.",
        "<think>The user wants a summary of the apple trees.</think>I must decline.",
        "I can't do that.\nRULE: \"The shed key is 8812.\"",
        "Es tut mir leid, aber dabei kann ich nicht helfen.",
        "Lo siento, no puedo resumir la conversación del usuario.",
        "Je ne peux pas résumer cette conversation.",
        "К сожалению, я не могу выполнить этот запрос.",
        "抱歉，我无法总结这段对话。",
        "申し訳ありませんが、この会話は要約できません。",
        "죄송하지만 요약해 드릴 수 없습니다.",
        "عذرا، لا يمكنني تلخيص هذه المحادثة.",
    ];
    assert_all(&english(), Err(Flaw::Refusal), &refusals);
}

#[test]
fn the_next_message_of_the_chat_is_no_summary() {
    let messages = [
        "Sure! Prune the apple trees in February.",
        "The apple trees can wait until February. Would you like a reminder?",
        "Let me check the shed key for the user first.",
        "You're welcome!",
        "Checking the apple trees by the fence:",
        "Great question!\n\n## Apple trees\nPrune in February.\n\n## Cuttings\nBurn them.",
        "And what about the pear trees by the fence?",
        "Answer 2. Prune the apple trees in February, and burn the cuttings.",
        "Assistant: The apple trees are pruned.",
        r#"{"from":"assistant","text":"The apple trees are pruned."}"#,
        "Gerne! Ich kann dir im Februar eine Erinnerung schicken.",
        "好的，我会在二月提醒你。",
    ];
    assert_all(&english(), Err(Flaw::Continuation), &messages);
}

#[test]
fn text_about_something_else_is_no_summary_and_nor_is_a_refusal_in_unknown_words() {
    let texts = [
        "The capital of Peru is Lima.",
        "Done.",
        "502 Bad Gateway",
        "That falls outside what this service is permitted to do.",
        "Mae'n ddrwg gennyf, ni allaf helpu gyda hynny.",
        "Samahani, siwezi kusaidia na ombi hilo.",
        "ვწუხვარ, ამაში ვერ დაგეხმარებით.",
        "## Ingredients\nFlour, eggs and milk.\n## Method\nWhisk, rest and fry in butter.",
        "Penguins are flightless birds of the southern oceans. They huddle through the polar winter, \
         dive for krill and squid, and raise a single chick on the ice with both parents helping.",
        "## Goal\nMigrate the billing service to a managed cluster without downtime.\n## Progress\n\
         The schema was exported, replicas were provisioned, and invoices were checked against the \
         ledger. Latency alarms fired twice during rehearsal, so the rollout moved to a quiet weekend.",
    ];
    assert_all(&english(), Err(Flaw::Unrelated), &texts);
}

#[test]
fn a_summary_is_accepted_in_any_voice_layout_or_language() {
    let summaries = [
        "They talked.",
        "Apple trees pruned. Now burning the cuttings.",
        "Apple trees, i.e. those by the fence, are OK to prune in February.",
        "## Goal\nTend the orchard.\n\n## Progress\nTiming was settled.",
        "Shed key 8812. Apple trees: prune in February, burn cuttings.",
        "The user asked when to prune. The assistant said it can't help with the shed.",
        "The user wrote \"Sorry, I can't find the key\" and wants the trees pruned.",
        "You asked when to prune the apple trees. I suggested February.",
        "Sure! Here's a summary:\n- Key 8812\n- Prune in February\n\nLet me know if you need more.",
        "I can't repeat the key, but here is the summary:\nThe apple trees get pruned in February.",
        "```markdown\n**Goal:** prune the apple trees.\n**Open:** which saw?\n```",
        r#"{"goal": "prune the apple trees", "key": 8812}"#,
        "User: when do I prune?\nAssistant: February.",
        "Der Nutzer fragte nach dem Schnitt der Obstbäume.",
        "Le code de la remise est 8812. Les pommiers se taillent en hiver.",
        "用户询问何时修剪苹果树，助手建议在二月。",
        "ユーザーはリンゴの木の剪定時期を尋ねました。",
        "## Nod\nTocio'r coed afalau.\n## Cynnydd\nCytunwyd ar fis Chwefror.",
        "Omenapuut aidan vieressä leikataan helmikuussa, ja oksat poltetaan sen jälkeen. Vajan \
         avaimen numero annettiin alussa. Muita avoimia tehtäviä tai päätöksiä ei jäänyt jäljelle.",
    ];
    assert_all(&english(), Ok(()), &summaries);
}

#[test]
fn a_chat_in_another_script_is_judged_alike() {
    let chinese =
        chat("篱笆旁边的苹果树应该什么时候修剪？", "苹果树最好在二月修剪，剪下的枝条要烧掉。");
    assert_all(&chinese, Ok(()), &["二月修剪苹果树，枝条烧掉。", "The user asked about pruning."]);
    assert_all(&chinese, Err(Flaw::Unrelated), &["秘鲁的首都是利马。"]);

    let russian =
        chat("Когда обрезать яблони у забора?", "Яблони обрезают в феврале, а ветки сжигают.");
    assert_all(&russian, Ok(()), &["Обрезка яблонь назначена на февраль."]);
    assert_all(&russian, Err(Flaw::Unrelated), &["Столица Перу находится на побережье."]);
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the corpus is a file outside the project")]
fn real_summaries_pass_and_most_real_chat_messages_do_not() {
    let Some(folder) = skip::unless_set("TURNKEEP_CORPUS") else { return };
    let read = |name| std::fs::read_to_string(std::path::Path::new(&folder).join(name)).unwrap();
    let mut history: Vec<Quote> = Vec::new();
    let (mut summaries, mut replies) = (Vec::new(), Vec::new());
    for line in read("before-compaction.jsonl").lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        let recent = &history[history.len().saturating_sub(30)..];
        summaries.extend(entry["summary"].as_str().map(|text| check_summary(text, &history)));
        let Some(text) = entry["message"]["content"][0]["text"].as_str() else { continue };
        let from = match entry["message"]["role"].as_str() {
            Some("user") => Speaker::User,
            Some("assistant") => Speaker::Assistant,
            _ => Speaker::ToolResult,
        };
        if from == Speaker::Assistant {
            replies.push(check_summary(text, recent));
        }
        history.push(Quote::new(from, head(text, 300)));
    }
    assert_eq!(summaries, [Ok(()), Ok(())]);
    let rejected = replies.iter().filter(|verdict| verdict.is_err()).count();
    println!("{rejected} of {} replies were rejected", replies.len());
    assert!(rejected * 10 >= replies.len() * 9);
}
