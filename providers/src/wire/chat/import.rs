//! Decodes requests.

use turnkeep_transcript::{Block, MediaSource};

use super::{API, read};
use crate::json::Object;
use crate::media::type_of_format;
use crate::wire::import::{Importer, Result, each, fault, linked, named, parts};

const PDF: &str = "application/pdf";

pub(crate) fn import(mut request: Object, importer: &mut Importer<'_>) -> Result {
    each(&mut request, "tools", |tool| match tool.get::<Object>("function") {
        Some(mut function) => {
            let schema = function.take_raw("parameters");
            importer.function(function, schema)
        }
        None => importer.provider_tool(tool),
    })?;
    if request.raw("messages").is_none() {
        return fault("it has no `messages`");
    }
    // A result in the old `function` style answers the call just before it, which has no id.
    let mut last_call = String::new();
    each(&mut request, "messages", |mut message| {
        let role = message.text("role");
        if role == "assistant" {
            let (blocks, fields) = read::content(message)?;
            let reply = importer.assistant(blocks, fields);
            last_call =
                reply.tool_calls().last().map(|call| call.id().to_owned()).unwrap_or_default();
            return Ok(());
        }
        let blocks = parts(&mut message, "content")?.into_iter().map(|part| block(part, importer));
        let blocks = blocks.collect::<Result<_>>()?;
        match role.as_str() {
            "system" | "developer" => importer.system(blocks),
            "user" => importer.user(blocks),
            "tool" => importer.result(&message.text("tool_call_id"), blocks, false),
            "function" => importer.result(&last_call, blocks, false),
            role => return fault(format_args!("unknown role {role:?}")),
        }
        Ok(())
    })
}

fn block(part: Object, importer: &Importer<'_>) -> Result<Block> {
    let kind = part.text("type");
    // Some servers take a bare string where OpenAI has an object.
    let bare = part.get::<String>(&kind);
    let mut inner = part.get::<Object>(&kind).unwrap_or_default();
    Ok(match kind.as_str() {
        "text" => Block::text(bare.unwrap_or_default()),
        "image_url" | "video_url" => {
            let url = bare.unwrap_or_else(|| inner.take_text("url"));
            inner.attach(API, linked(&url, if kind == "image_url" { "image/*" } else { "video/*" }))
        }
        "document_url" => named(linked(&bare.unwrap_or_default(), PDF), part.get("document_name")),
        "file" => match inner.get::<String>("file_id").or(part.get("file_id")) {
            Some(id) => importer.file(PDF, &id),
            None => named(linked(&inner.text("file_data"), PDF), inner.get("filename")),
        },
        "input_audio" => {
            let media_type = type_of_format(&inner.text("format")).unwrap_or("audio/mpeg");
            Block::media(
                media_type,
                MediaSource::Base64(&bare.unwrap_or_else(|| inner.text("data"))),
            )
        }
        "tool_result" | "" => {
            return fault(format_args!("a part of type {kind:?} belongs to another API"));
        }
        _ => Block::provider(API, &part),
    })
}
