//! Decodes requests.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use turnkeep_transcript::{Block, MediaSource};

use super::{API, read};
use crate::json::Object;
use crate::media::type_of_format;
use crate::wire::import::{Importer, Result, each, fault, named, optional, structured_text};

pub(crate) fn import(mut request: Object, importer: &mut Importer<'_>) -> Result {
    let system = optional::<Vec<Object>>(&mut request, "system")?;
    importer.system(system.iter().filter_map(block).collect());
    each(&mut optional(&mut request, "toolConfig")?, "tools", |tool| {
        match tool.get::<Object>("toolSpec") {
            Some(mut function) => {
                let schema = optional::<Object>(&mut function, "inputSchema")?.take_raw("json");
                importer.function(function, schema)
            }
            None if tool.raw("cachePoint").is_some() => Ok(()),
            None => importer.provider_tool(tool),
        }
    })?;
    if request.raw("messages").is_none() {
        return fault("it has no `messages`");
    }
    each(&mut request, "messages", |mut message| {
        let content: Vec<Object> = message.require("content")?;
        if content.iter().any(|part| part.raw("type").is_some()) {
            return fault("a block with a `type` belongs to another API");
        }
        match message.text("role").as_str() {
            "assistant" => _ = importer.assistant(read::blocks(content), Object::default()),
            "system" => importer.system(content.iter().filter_map(block).collect()),
            "user" => {
                for mut result in content.iter().filter_map(|part| part.get::<Object>("toolResult"))
                {
                    let blocks = optional::<Vec<Object>>(&mut result, "content")?
                        .iter()
                        .filter_map(block)
                        .collect();
                    importer.result(
                        &result.text("toolUseId"),
                        blocks,
                        result.text("status") == "error",
                    );
                }
                importer.user(content.iter().filter_map(block).collect());
            }
            role => return fault(format_args!("unknown role {role:?}")),
        }
        Ok(())
    })
}

/// Decodes a block of input, which is an object of one field. A cache point is no content.
fn block(part: &Object) -> Option<Block> {
    let (kind, value) = part.0.first_key_value()?;
    let known = match kind.as_str() {
        "cachePoint" | "toolResult" => return None,
        "text" => Some(Block::text(part.text(kind))),
        "json" => Some(structured_text(API, value)),
        "image" | "document" | "audio" | "video" => medium(Object::parse(value.get())),
        _ => None,
    };
    Some(known.unwrap_or_else(|| Block::provider(API, part)))
}

fn medium(mut file: Object) -> Option<Block> {
    let (media_type, source) =
        (type_of_format(&file.take_text("format"))?, file.take::<Object>("source")?);
    let bytes =
        source.get("bytes").or_else(|| Some(STANDARD.encode(source.get::<String>("text")?)));
    let medium = match bytes {
        Some(bytes) => Block::media(media_type, MediaSource::Base64(&bytes)),
        None => Block::media(
            media_type,
            MediaSource::Url(&source.get::<Object>("s3Location")?.text("uri")),
        ),
    };
    let name = file.take("name");
    Some(file.attach(API, named(medium, name)))
}
