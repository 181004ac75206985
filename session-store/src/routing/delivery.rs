//! Writes the fields of a row that name its chat and where replies go.

use serde_json::Value;

use super::address::ADDRESS_FIELD;
use super::inbound::Inbound;
use crate::id::account_id;
use crate::row::Row;

/// Everything that [`record`] writes.
pub(crate) const DELIVERY_FIELDS: [&str; 12] = [
    "chatType",
    "channel",
    "groupId",
    "subject",
    "route",
    "deliveryContext",
    "lastChannel",
    "lastTo",
    "lastAccountId",
    "lastThreadId",
    "origin",
    ADDRESS_FIELD,
];

/// Records the message's chat in the row. Fields that we do not know stay, in nested objects too.
pub(crate) fn record(row: &mut Row, inbound: &Inbound) {
    let address = &inbound.address;
    let Some(id) = address.id.as_deref() else { return };
    let (chat, channel) = (address.chat.as_str(), address.channel.as_str());
    let to = inbound.reply_to.as_deref().unwrap_or(id);
    let account = &account_id(&address.account);
    let thread = address.thread.clone().map(Value::from).or(address.topic.map(Value::from));

    row.set_text("chatType", chat);
    if address.chat.is_shared() {
        set_texts(row, &[("channel", channel), ("groupId", id)]);
        if let Some(title) = &inbound.label {
            row.set_text("subject", title);
        }
    }
    edit(row, "route", |route| {
        set_texts(route, &[("channel", channel), ("accountId", account)]);
        edit(route, "target", |target| target.set_text("to", to));
        route.set_or_remove("thread", thread.as_ref().map(|id| serde_json::json!({ "id": id })));
    });
    edit(row, "deliveryContext", |context| {
        set_texts(context, &[("channel", channel), ("to", to), ("accountId", account)]);
        context.set_or_remove("threadId", thread.clone());
    });
    set_texts(row, &[("lastChannel", channel), ("lastTo", to), ("lastAccountId", account)]);
    row.set_or_remove("lastThreadId", thread.clone());

    let from = if address.chat.is_shared() {
        format!("{channel}:{chat}:{id}")
    } else {
        format!("{channel}:{id}")
    };
    edit(row, "origin", |origin| {
        if let Some(label) = &inbound.label {
            origin.set_text("label", label);
        }
        set_texts(origin, &[("provider", channel), ("surface", channel), ("chatType", chat)]);
        set_texts(origin, &[("from", &from), ("to", to), ("accountId", account)]);
        origin.set_or_remove("threadId", thread);
    });
    row.set_value(ADDRESS_FIELD, serde_json::json!(address));
}

fn edit(row: &mut Row, name: &str, change: impl FnOnce(&mut Row)) {
    let mut object = row.object(name).unwrap_or_default();
    change(&mut object);
    row.set_object(name, &object);
}

fn set_texts(row: &mut Row, fields: &[(&str, &str)]) {
    for (name, text) in fields {
        row.set_text(name, text);
    }
}
