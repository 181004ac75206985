//! Decodes requests.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use turnkeep_transcript::{Block, MediaSource};

use super::{API, read};
use crate::json::Object;
use crate::wire::import::{Importer, Result, each, fault, named, parts};

pub(crate) fn import(mut request: Object, importer: &mut Importer<'_>) -> Result {
    let system = input(&mut request, "system", importer)?;
    importer.system(system);
    each(&mut request, "tools", |mut tool| match tool.take_raw("input_schema") {
        Some(schema) => importer.function(tool, Some(schema)),
        None => importer.provider_tool(tool),
    })?;
    if request.raw("messages").is_none() {
        return fault("it has no `messages`");
    }
    each(&mut request, "messages", |mut message| {
        if message.raw("tool_calls").is_some() {
            return fault("`tool_calls` belongs to Chat Completions");
        }
        match message.text("role").as_str() {
            "assistant" => {
                _ = importer
                    .assistant(read::blocks(parts(&mut message, "content")?), Object::default())
            }
            "user" => user(parts(&mut message, "content")?, importer)?,
            "system" => {
                // Only a system message can hold its other kinds of block, so they are never sent.
                let blocks = input(&mut message, "content", importer)?.into_iter().map(|block| {
                    if block.as_text().is_some() {
                        block
                    } else {
                        block.with_field("type", "systemContent")
                    }
                });
                importer.system(blocks.collect());
            }
            role => return fault(format_args!("unknown role {role:?}")),
        }
        Ok(())
    })
}

fn user(content: Vec<Object>, importer: &mut Importer<'_>) -> Result {
    let mut said = Vec::new();
    for mut part in content {
        if part.text("type") == "tool_result" {
            let blocks = input(&mut part, "content", importer)?;
            importer.result(&part.text("tool_use_id"), blocks, part.get("is_error") == Some(true));
        } else {
            said.push(block(part, importer));
        }
    }
    importer.user(said);
    Ok(())
}

fn input(holder: &mut Object, name: &'static str, importer: &Importer<'_>) -> Result<Vec<Block>> {
    Ok(parts(holder, name)?.into_iter().map(|part| block(part, importer)).collect())
}

fn block(part: Object, importer: &Importer<'_>) -> Block {
    let part = part.without(&["cache_control"]);
    let usual_type = match part.text("type").as_str() {
        "text" => return Block::text(part.text("text")),
        "image" => "image/*",
        "document" => "application/pdf",
        _ => return Block::provider(API, &part),
    };
    let source = part.get::<Object>("source").unwrap_or_default();
    let inline = |data: &str| Block::media(&source.text("media_type"), MediaSource::Base64(data));
    let medium = match source.text("type").as_str() {
        "base64" => inline(&source.text("data")),
        "text" => inline(&STANDARD.encode(source.text("data"))),
        "url" => Block::media(usual_type, MediaSource::Url(&source.text("url"))),
        "file" => importer.file(usual_type, &source.text("file_id")),
        _ => return Block::provider(API, &part),
    };
    let title = part.get("title");
    part.without(&["type", "source", "title"]).attach(API, named(medium, title))
}
