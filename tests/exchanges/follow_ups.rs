//! Our next request carries all that the recorded one, which the provider accepted, took from the reply.

use std::collections::HashMap;

use serde_json::Value;
use turnkeep::{Message, Role};

use crate::content::{first_missing, normalized, of_replies};
use crate::recordings::{Exchange, Tally, exchanges};

/// Returns the text of a reply as it came. A stream's pieces are joined, each kind by itself.
fn raw_text(exchange: &Exchange) -> String {
    fn gather<'a>(name: &'a str, value: &'a Value, fields: &mut HashMap<&'a str, String>) {
        match value {
            Value::Object(object) => {
                object.iter().for_each(|(name, field)| gather(name, field, fields))
            }
            Value::Array(list) => list.iter().for_each(|element| gather(name, element, fields)),
            Value::String(text) => *fields.entry(name).or_default() += text,
            other => *fields.entry(name).or_default() += &other.to_string(),
        }
    }
    let stream = String::from_utf8_lossy(&exchange.stream().unwrap_or_default()).into_owned();
    // Both framings put something other than JSON before each event.
    let starts = stream
        .match_indices("data:")
        .chain(stream.match_indices("event{"))
        .map(|(at, _)| &stream[at + 5..]);
    let texts = exchange.response.iter().map(|body| body.get()).chain(starts);
    let events: Vec<Value> = texts
        .filter_map(|text| serde_json::Deserializer::from_str(text).into_iter().next()?.ok())
        .collect();
    let mut fields = HashMap::new();
    events.iter().for_each(|event| gather("", event, &mut fields));
    normalized(&fields.into_values().collect::<Vec<_>>().join("|"))
}

#[test]
fn our_follow_up_carries_what_the_accepted_one_did() {
    let Some(all) = exchanges() else { return };
    let by_source: HashMap<_, _> =
        all.iter().map(|exchange| (exchange.source.as_str(), exchange)).collect();
    let mut tally = Tally::default();
    for first in all.iter().filter(|exchange| exchange.status == 200) {
        let (cassette, number) = first.source.rsplit_once('#').unwrap();
        let next = by_source.get(&*format!("{cassette}#{}", number.parse::<u32>().unwrap() + 1));
        let is_same_model = |next: &&&Exchange| {
            next.status == 200
                && next.model().with_reasoning(true) == first.model().with_reasoning(true)
        };
        let (Some(next), Some(conversation), Ok(reply)) =
            (next.filter(is_same_model), first.conversation(), first.reply())
        else {
            continue;
        };

        // What the follow-up took is what it has from the model, and the reply had, and the first request lacked.
        let (before, raw) = (of_replies(&first.request()), raw_text(first));
        let taken = of_replies(&next.request());
        let taken: Vec<_> =
            taken.iter().skip(before.len()).filter(|fact| raw.contains(&fact.text)).collect();
        if taken.is_empty()
            || next
                .conversation()
                .is_none_or(|it| it.messages().len() <= conversation.messages().len())
        {
            continue;
        }
        let mut added = vec![reply.clone()];
        added.extend(
            reply.tool_calls().map(|call| Message::tool_result(call.id(), call.name(), "Done.")),
        );
        if added.last().is_some_and(|last| last.role() == Role::Assistant) {
            added.push(Message::user("Go on."));
        }
        let ours = first.body_for(&conversation, [conversation.messages(), &added].concat());
        tally.note(next, first_missing(taken, &of_replies(&ours)));
    }
    tally.assert_at_least(99, 500);
}
