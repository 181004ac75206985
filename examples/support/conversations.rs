//! The gateway's routes that need no model: list, history, status, export and delete.

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get};
use axum::{Json, Router};
use futures_lite::stream;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use turnkeep::transcript::Item;
use turnkeep::{
    EntryId, Inbound, Reader, Role, SessionKey, Sessions, deliverable, session_store, storage,
};

pub(crate) fn routes(sessions: Sessions) -> Router {
    Router::new()
        .route("/chats", get(list))
        .route("/history", get(history))
        .route("/status", get(status))
        .route("/export", get(export))
        .route("/messages", delete(purge))
        .route("/users", delete(erase))
        .with_state(sessions)
}

/// A named chat is a thread. It starts from a copy of the user's unnamed chat, if there is one.
pub(crate) fn inbound(user: &str, chat: Option<&str>) -> Inbound {
    chat.into_iter().fold(Inbound::direct("web", user), Inbound::with_thread)
}

#[derive(Deserialize)]
struct Lookup {
    user: String,
    chat: Option<String>,
    id: Option<EntryId>,
    before: Option<String>,
    limit: Option<usize>,
}

impl Lookup {
    fn limit(&self) -> usize {
        self.limit.unwrap_or(20).clamp(1, 200)
    }

    async fn key(&self, sessions: &Sessions) -> Result<SessionKey, Refusal> {
        sessions
            .find(&inbound(&self.user, self.chat.as_deref()))
            .await?
            .ok_or_else(Refusal::no_session)
    }

    async fn reader(&self, sessions: &Sessions) -> Result<Reader, Refusal> {
        sessions.reader(&self.key(sessions).await?).await?.ok_or_else(Refusal::no_session)
    }
}

async fn list(
    State(sessions): State<Sessions>,
    Query(lookup): Query<Lookup>,
) -> Result<Json<Value>, Refusal> {
    let user = inbound(&lookup.user, None);
    let page = sessions.list_threads(&user, lookup.before.as_deref(), lookup.limit()).await?;
    let chats = page.rows().iter().map(|(_, row)| json!({"chat": row.text("chat")}));
    Ok(Json(json!({"chats": Vec::from_iter(chats), "older": page.older()})))
}

async fn history(
    State(sessions): State<Sessions>,
    Query(lookup): Query<Lookup>,
) -> Result<Json<Value>, Refusal> {
    let (reader, limit) = (lookup.reader(&sessions).await?, lookup.limit());
    let page = match lookup.before.map(|cursor| cursor.parse()) {
        None => reader.tail(limit).await?,
        Some(Ok(cursor)) => reader.page_before(&cursor, limit).await?,
        Some(Err(error)) => return Err(Refusal(StatusCode::BAD_REQUEST, format!("{error}"))),
    };
    let messages: Vec<_> = page.items().iter().filter_map(shown).collect();
    Ok(Json(json!({"messages": messages, "older": page.older().map(ToString::to_string)})))
}

/// Users see neither summaries nor silent replies.
fn shown(item: &Item) -> Option<Value> {
    let (message, text) = (item.message(), item.message().text());
    let text = match message.role() {
        Role::User => &text,
        Role::Assistant => deliverable(&text)?,
        _ => return None,
    };
    Some(json!({"id": item.entry_id(), "role": message.role_name(), "text": text}))
}

async fn status(
    State(sessions): State<Sessions>,
    Query(lookup): Query<Lookup>,
) -> Result<Json<Value>, Refusal> {
    let status =
        sessions.status(&lookup.key(&sessions).await?).await?.ok_or_else(Refusal::no_session)?;
    let usage = status.usage_by_model().map(|(model, usage)| {
        let input = usage.input() + usage.cache_write();
        (
            model.to_owned(),
            json!({"input": input, "cached": usage.cache_read(), "output": usage.output()}),
        )
    });
    Ok(Json(json!({
        "sessionId": status.row().session_id(),
        "model": status.row().model(),
        "contextTokens": status.context_tokens(),
        "window": status.window(),
        "compactions": status.compaction_count(),
        "usage": Map::from_iter(usage),
    })))
}

async fn export(
    State(sessions): State<Sessions>,
    Query(lookup): Query<Lookup>,
) -> Result<Body, Refusal> {
    let export = lookup.reader(&sessions).await?.with_earlier_sessions().await?.export().await?;
    Ok(Body::from_stream(stream::try_unfold(export, |mut export| async {
        export.next_chunk().await.map(|chunk| chunk.zip(Some(export)))
    })))
}

async fn purge(
    State(sessions): State<Sessions>,
    Query(lookup): Query<Lookup>,
) -> Result<(), Refusal> {
    let id = lookup
        .id
        .as_ref()
        .ok_or(Refusal(StatusCode::BAD_REQUEST, "give the message's id".into()))?;
    Ok(sessions.purge(&lookup.key(&sessions).await?, id).await?)
}

async fn erase(
    State(sessions): State<Sessions>,
    Query(lookup): Query<Lookup>,
) -> Result<(), Refusal> {
    Ok(sessions.erase_person("web", &lookup.user).await.map(drop)?)
}

pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) String);

impl Refusal {
    fn no_session() -> Self {
        Self(StatusCode::NOT_FOUND, "this user has sent no message".into())
    }
}

impl From<turnkeep::Error> for Refusal {
    fn from(error: turnkeep::Error) -> Self {
        use storage::Error::{Busy, LeaseLost, Unavailable};
        let status = match error {
            turnkeep::Error::Storage(Busy { .. } | LeaseLost { .. } | Unavailable { .. }) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            turnkeep::Error::Row(session_store::Error::IdTooLong { .. })
            | turnkeep::Error::InvalidCursor => StatusCode::BAD_REQUEST,
            turnkeep::Error::NoEntry { .. } => StatusCode::NOT_FOUND,
            turnkeep::Error::IdTaken { .. } => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}
