//! Refuses the request bodies that a provider would refuse.
//!
//! It reads only the request's JSON and shares no code with the repair that it judges.

use std::collections::HashSet;

use serde_json::Value;

type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($reason)+));
        }
    };
}

/// Checks one request body for `model` at `provider`; `api` is the transcript's name for the API.
pub fn check(api: &str, provider: &str, model: &str, body: &Value) -> Result<(), String> {
    match api {
        "anthropic-messages" => anthropic(model, body),
        "openai-completions" => chat(provider, &model.to_lowercase(), body),
        "openai-responses" => responses(provider, body),
        "google-generative-ai" => gemini(model, body),
        "bedrock-converse-stream" => converse(model, body),
        _ => Err(format!("unknown API {api}")),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn has_text(value: &Value) -> Verdict {
    require!(!string(value).trim().is_empty(), "blank text");
    Ok(())
}

/// Whether `word` is 1 to `longest` ASCII letters, digits and characters of `extra`.
fn spelled(word: &str, extra: &str, longest: usize) -> bool {
    (1..=longest).contains(&word.len())
        && word.chars().all(|letter| letter.is_ascii_alphanumeric() || extra.contains(letter))
}

fn has_name(name: &Value, extra: &str, longest: usize) -> Verdict {
    require!(spelled(string(name), extra, longest), "bad tool name {name}");
    Ok(())
}

fn has_json_object(arguments: &Value) -> Verdict {
    let parsed = serde_json::from_str::<Value>(string(arguments));
    require!(parsed.is_ok_and(|parsed| parsed.is_object()), "arguments are not an object's JSON");
    Ok(())
}

fn is_image(media_type: &str, data: &str, most_bytes: usize) -> Verdict {
    let start = match media_type {
        "image/png" => "iVBORw0KGg",
        "image/jpeg" => "/9j/",
        "image/gif" => "R0lGOD",
        "image/webp" => "UklGR",
        _ => return Err(format!("unsupported image type {media_type}")),
    };
    require!(data.len() <= most_bytes, "image too large");
    require!(data.starts_with(start), "image is not {media_type}");
    require!(
        spelled(data, "+/=", usize::MAX) && data.len().is_multiple_of(4),
        "image is not base64"
    );
    Ok(())
}

fn is_image_url(url: &Value) -> Verdict {
    if string(url).starts_with("https://") {
        return Ok(());
    }
    let parts = string(url).strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (media_type, data) = parts.ok_or("image is not a data URL")?;
    is_image(media_type, data, usize::MAX)
}

/// The longer side of a base64 PNG, whose header holds it at a fixed place.
fn png_side(data: &str) -> u32 {
    const DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let Some(digits) = data.strip_prefix("iVBORw0KGgoAAAANSUhE").and_then(|rest| rest.get(..12))
    else {
        return 0;
    };
    let bits =
        digits.chars().fold(0, |bits, digit| bits << 6 | DIGITS.find(digit).unwrap_or(0) as u128);
    (bits as u32).max((bits >> 32) as u32)
}

/// Each call is answered once, in order, before anything else is said.
#[derive(Default)]
struct Pairs<'a> {
    seen: HashSet<&'a str>,
    waiting: std::collections::VecDeque<&'a str>,
}

impl<'a> Pairs<'a> {
    fn call(&mut self, id: &'a str) -> Verdict {
        require!(self.seen.insert(id), "call id {id} is used twice");
        self.waiting.push_back(id);
        Ok(())
    }

    fn answer(&mut self, id: &str) -> Verdict {
        require!(self.waiting.pop_front() == Some(id), "result {id} answers no waiting call");
        Ok(())
    }

    fn settled(&self) -> Verdict {
        require!(self.waiting.is_empty(), "calls {:?} are unanswered", self.waiting);
        Ok(())
    }
}

/// A content block of Anthropic or Converse, whose rules for order are the same.
enum Piece<'a> {
    Plain,
    Thinking,
    /// A call or a result of a tool that the provider ran.
    Server,
    Call(&'a str),
    Result(&'a str),
}

fn user_first_and_last(turns: &[Value]) -> Verdict {
    require!(turns.first().is_some_and(|turn| turn["role"] == "user"), "the user must be first");
    require!(turns.last().is_some_and(|turn| turn["role"] == "user"), "the user must be last");
    Ok(())
}

fn block_order(turns: &[(&str, Vec<Piece<'_>>)], thinking_on: bool) -> Verdict {
    let mut pairs = Pairs::default();
    let mut turn_opened_with_thinking = None;
    for (role, pieces) in turns {
        require!(!pieces.is_empty(), "empty content");
        let thinks_first = matches!(pieces[0], Piece::Thinking);
        let may_think = thinks_first || pieces.iter().any(|piece| matches!(piece, Piece::Server));
        for piece in pieces {
            match (*role, piece) {
                ("assistant", Piece::Call(id)) => pairs.call(id)?,
                ("assistant", Piece::Plain | Piece::Server) => {}
                ("assistant", Piece::Thinking) if may_think => {}
                ("user", Piece::Result(id)) => pairs.answer(id)?,
                ("user", Piece::Plain) => {
                    pairs.settled()?;
                    turn_opened_with_thinking = None;
                }
                _ => return Err(format!("misplaced block in a message of role {role}")),
            }
        }
        if *role == "user" {
            pairs.settled()?;
        } else {
            require!(!matches!(pieces.last(), Some(Piece::Thinking)), "thinking comes last");
            turn_opened_with_thinking.get_or_insert(thinks_first);
        }
    }
    let is_bare = turn_opened_with_thinking == Some(false);
    require!(!(thinking_on && is_bare), "the open tool turn does not start with thinking");
    Ok(())
}

fn image_sides(sides: &[u32]) -> Verdict {
    let longest = if sides.len() > 20 { 2000 } else { 8000 };
    require!(sides.len() <= 100, "too many images");
    require!(sides.iter().all(|side| *side <= longest), "image side over {longest} px");
    Ok(())
}

fn anthropic(model: &str, body: &Value) -> Verdict {
    // A paused turn goes back as the last message.
    let messages = list(&body["messages"]);
    let is_paused =
        messages.last().is_some_and(|last| list(&last["content"]).iter().any(is_server_block));
    user_first_and_last(&messages[..messages.len() - usize::from(is_paused)])?;
    server_tools(messages)?;
    let is_claude = model.contains("claude");
    let mut turns: Vec<(&str, Vec<Piece<'_>>)> = Vec::new();
    let mut sides = Vec::new();
    for message in list(&body["messages"]) {
        let (role, content) = (string(&message["role"]), &message["content"]);
        let pieces = if content.is_string() {
            has_text(content).map(|()| vec![Piece::Plain])?
        } else {
            let pieces = list(content).iter().map(|block| {
                match is_claude || !string(&block["type"]).ends_with("thinking") {
                    true => anthropic_block(role, block, &mut sides),
                    // An open model signs nothing, and has no rule for where its thinking stands.
                    false => Ok(Piece::Plain),
                }
            });
            pieces.collect::<Result<_, _>>()?
        };
        require!(!pieces.is_empty(), "empty content");
        match turns.last_mut() {
            Some((last_role, merged)) if *last_role == role => merged.extend(pieces),
            _ => turns.push((role, pieces)),
        }
    }
    list(&body["system"]).iter().try_for_each(|block| has_text(&block["text"]))?;
    let blocks = list(&body["messages"]).iter().flat_map(|message| list(&message["content"]));
    let markable = blocks.chain(list(&body["system"])).chain(list(&body["tools"]));
    let marks = markable.filter(|block| block.get("cache_control").is_some()).count();
    require!(marks <= 4, "more than four cache marks");
    image_sides(&sides)?;
    block_order(&turns, is_claude && body["thinking"]["type"] == "enabled")
}

fn is_server_block(block: &Value) -> bool {
    block["type"] == "server_tool_use" || string(&block["type"]).ends_with("_tool_result")
}

/// A server tool's result follows its call before the user speaks again, and a citation its source.
fn server_tools(messages: &[Value]) -> Verdict {
    let (mut open, mut sources) = (HashSet::new(), 0);
    for message in messages {
        for block in list(&message["content"]) {
            if block["type"] == "server_tool_use" {
                open.insert(string(&block["id"]));
            } else if is_server_block(block) {
                require!(open.remove(string(&block["tool_use_id"])), "a server result has no call");
            } else if message["role"] == "user" && block["type"] != "tool_result" {
                require!(open.is_empty(), "server calls {open:?} have no result");
            }
            let documents =
                list(&block["content"]).iter().chain([block]).filter(|it| it["type"] == "document");
            sources += documents.count() as u64 + u64::from(is_server_block(block));
        }
        for citation in list(&message["content"]).iter().flat_map(|block| list(&block["citations"]))
        {
            require!(
                citation["document_index"].as_u64().unwrap_or(0) < sources,
                "invalid document index"
            );
        }
    }
    Ok(())
}

fn anthropic_block<'a>(
    role: &str,
    block: &'a Value,
    sides: &mut Vec<u32>,
) -> Result<Piece<'a>, String> {
    match string(&block["type"]) {
        "text" => has_text(&block["text"]).map(|()| Piece::Plain),
        _ if role == "assistant" && is_server_block(block) => Ok(Piece::Server),
        "image" if role == "user" && block["source"]["type"] == "url" => Ok(Piece::Plain),
        "document" if role == "user" => {
            let source = &block["source"];
            require!(
                source["type"] != "base64" || source["media_type"] == "application/pdf",
                "not a PDF"
            );
            Ok(Piece::Plain)
        }
        "image" if role == "user" => {
            let data = string(&block["source"]["data"]);
            sides.push(png_side(data));
            is_image(string(&block["source"]["media_type"]), data, 10_000_000)
                .map(|()| Piece::Plain)
        }
        kind @ ("thinking" | "redacted_thinking") => {
            let proof = if kind == "thinking" { "signature" } else { "data" };
            require!(!string(&block[proof]).trim().is_empty(), "unsigned thinking");
            require!(block.get("cache_control").is_none(), "cache mark on thinking");
            Ok(Piece::Thinking)
        }
        "tool_use" => {
            require!(spelled(string(&block["id"]), "_-", 64), "bad call id {}", block["id"]);
            require!(block["input"].is_object(), "arguments are not an object");
            has_name(&block["name"], "_-", 128).map(|()| Piece::Call(string(&block["id"])))
        }
        "tool_result" => {
            let content = &block["content"];
            let is_empty = list(content).is_empty() && string(content).is_empty();
            require!(!(is_empty && block["is_error"] == true), "empty error result");
            for inner in list(content) {
                require!(block["is_error"] != true || inner["type"] == "text", "image in an error");
                let inner = anthropic_block(role, inner, sides)?;
                require!(matches!(inner, Piece::Plain), "misplaced block in a result");
            }
            Ok(Piece::Result(string(&block["tool_use_id"])))
        }
        kind => Err(format!("misplaced block {kind:?}")),
    }
}

fn converse(model: &str, body: &Value) -> Verdict {
    user_first_and_last(list(&body["messages"]))?;
    let mut turns: Vec<(&str, Vec<Piece<'_>>)> = Vec::new();
    let mut sides = Vec::new();
    for message in list(&body["messages"]) {
        let (role, images_before) = (string(&message["role"]), sides.len());
        require!(turns.last().is_none_or(|(last, _)| *last != role), "roles do not alternate");
        let blocks = list(&message["content"]).iter().filter(|block| block["cachePoint"].is_null());
        let pieces = blocks.map(|block| converse_block(model, role, block, &mut sides));
        turns.push((role, pieces.collect::<Result<_, _>>()?));
        require!(sides.len() - images_before <= 20, "too many images in a message");
    }
    let mut pieces = turns.iter().flat_map(|(_, pieces)| pieces);
    let uses_tools = pieces.any(|piece| matches!(piece, Piece::Call(_) | Piece::Result(_)));
    let has_tools = !list(&body["toolConfig"]["tools"]).is_empty();
    require!(has_tools || !uses_tools, "tool blocks without toolConfig");
    list(&body["system"]).iter().filter_map(|block| block.get("text")).try_for_each(has_text)?;
    image_sides(&sides)?;
    block_order(&turns, body["additionalModelRequestFields"]["thinking"]["type"] == "enabled")
}

fn converse_block<'a>(
    model: &str,
    role: &str,
    block: &'a Value,
    sides: &mut Vec<u32>,
) -> Result<Piece<'a>, String> {
    let fields = block.as_object().filter(|fields| fields.len() == 1);
    let (kind, inner) = fields.and_then(|fields| fields.iter().next()).ok_or("not one block")?;
    match kind.as_str() {
        "text" => has_text(inner).map(|()| Piece::Plain),
        "image" if role == "user" => {
            let data = string(&inner["source"]["bytes"]);
            sides.push(png_side(data));
            let media_type = format!("image/{}", string(&inner["format"]));
            is_image(&media_type, data, 5_000_000).map(|()| Piece::Plain)
        }
        "document" if role == "user" => {
            let name = string(&inner["name"]);
            require!(
                spelled(name, " -()[]", 200) && !name.contains("  "),
                "bad document name {name}"
            );
            Ok(Piece::Plain)
        }
        "video" if role == "user" && model.contains("nova") => Ok(Piece::Plain),
        "reasoningContent" => {
            let is_signed = !string(&inner["reasoningText"]["signature"]).trim().is_empty();
            if model.contains("claude") {
                require!(is_signed || inner["redactedContent"].is_string(), "unsigned thinking");
            } else {
                require!(!is_signed, "only Claude takes a signature");
            }
            Ok(Piece::Thinking)
        }
        "toolUse" => {
            let id = string(&inner["toolUseId"]);
            require!(spelled(id, "_.:-", 64), "bad call id {id}");
            require!(inner["input"].is_object(), "arguments are not an object");
            has_name(&inner["name"], "_-", 64).map(|()| Piece::Call(id))
        }
        "toolResult" => {
            let content = list(&inner["content"]);
            require!(!(content.is_empty() && inner["status"] == "error"), "empty error result");
            for block in content {
                let piece = converse_block(model, role, block, sides)?;
                require!(matches!(piece, Piece::Plain), "misplaced block in a result");
            }
            Ok(Piece::Result(string(&inner["toolUseId"])))
        }
        _ => Err(format!("misplaced block {kind:?}")),
    }
}

fn chat(provider: &str, model: &str, body: &Value) -> Verdict {
    let is_mistral = provider == "mistral";
    let must_alternate = !matches!(provider, "openai" | "openrouter" | "mistral");
    let is_system = |message: &&Value| matches!(string(&message["role"]), "system" | "developer");
    let mut pairs = Pairs::default();
    let mut previous = "";
    for message in list(&body["messages"]).iter().skip_while(is_system) {
        let role = string(&message["role"]);
        require!(!previous.is_empty() || role == "user", "the user must be first");
        require!(!must_alternate || role != previous || role == "tool", "roles do not alternate");
        require!(!(is_mistral && previous == "tool" && role == "user"), "user straight after tool");
        match role {
            "tool" => pairs.answer(string(&message["tool_call_id"]))?,
            "user" | "assistant" => pairs.settled()?,
            _ => return Err(format!("misplaced role {role:?}")),
        }
        let calls = message.get("tool_calls");
        if calls.is_none() || !message["content"].is_null() {
            chat_content(role, &message["content"])?;
        }
        if let Some(calls) = calls {
            require!(
                role == "assistant" && !list(calls).is_empty(),
                "empty or misplaced tool_calls"
            );
            let has_reasoning = message["reasoning_content"].is_string();
            require!(has_reasoning || !model.contains("deepseek"), "no reasoning_content");
        }
        for call in list(&message["tool_calls"]) {
            let id = string(&call["id"]);
            let is_mistral_id = id.len() == 9 && spelled(id, "", 9);
            require!(
                (1..=40).contains(&id.len()) && (is_mistral_id || !is_mistral),
                "bad call id {id}"
            );
            has_name(&call["function"]["name"], "_-", 64)?;
            has_json_object(&call["function"]["arguments"])?;
            pairs.call(id)?;
        }
        previous = role;
    }
    require!(matches!(previous, "user" | "tool"), "the user must be last");
    pairs.settled()
}

fn chat_content(role: &str, content: &Value) -> Verdict {
    if list(content).is_empty() {
        return has_text(content);
    }
    list(content).iter().try_for_each(|part| match string(&part["type"]) {
        "text" => has_text(&part["text"]),
        "image_url" if role == "user" => is_image_url(&part["image_url"]["url"]),
        "file" | "document_url" | "input_audio" | "video_url" if role == "user" => Ok(()),
        kind => Err(format!("misplaced block {kind:?}")),
    })
}

fn responses(provider: &str, body: &Value) -> Verdict {
    let is_system = |item: &&Value| matches!(string(&item["role"]), "system" | "developer");
    let items: Vec<_> = list(&body["input"]).iter().skip_while(is_system).collect();
    require!(items.first().is_some_and(|item| item["role"] == "user"), "the user must be first");
    let is_input = |item: &Value| item["role"] == "user" || item["type"] == "function_call_output";
    require!(items.last().is_some_and(|item| is_input(item)), "the user must be last");
    let mut pairs = Pairs::default();
    let mut item_ids = HashSet::new();
    let mut has_reasoned = false;
    for (index, item) in items.iter().enumerate() {
        if let Some(id) = item["id"].as_str() {
            require!(item_ids.insert(id), "item id {id} is used twice");
            require!(spelled(id, "_-", 64), "bad item id {id}");
        }
        if !is_input(item) && is_input(items[index - 1]) {
            pairs.settled()?;
            has_reasoned = false;
        }
        let call_id = string(&item["call_id"]);
        match item["type"].as_str().unwrap_or("message") {
            "reasoning" => {
                let is_followed = items.get(index + 1).is_some_and(|next| !is_input(next));
                require!(is_followed, "reasoning that nothing follows");
                let is_sealed = item["encrypted_content"].is_string();
                require!(is_sealed || provider != "openai", "reasoning that is not encrypted");
                has_reasoned = true;
            }
            "function_call" => {
                require!((1..=64).contains(&call_id.len()), "bad call id {call_id}");
                require!(has_reasoned || item["id"].is_null(), "item id without its reasoning");
                has_name(&item["name"], "_-", 64)?;
                has_json_object(&item["arguments"])?;
                pairs.call(call_id)?;
            }
            "function_call_output" => {
                pairs.answer(call_id)?;
                responses_content(true, &item["output"])?;
            }
            "message" if is_input(item) => {
                pairs.settled()?;
                responses_content(true, &item["content"])?;
            }
            "message" if item["role"] == "assistant" => responses_content(false, &item["content"])?,
            kind => return Err(format!("misplaced item {kind:?}")),
        }
    }
    pairs.settled()
}

fn responses_content(is_input: bool, content: &Value) -> Verdict {
    if list(content).is_empty() {
        return has_text(content);
    }
    list(content).iter().try_for_each(|part| match (string(&part["type"]), is_input) {
        ("input_text", true) | ("output_text", false) => has_text(&part["text"]),
        ("input_image", true) => is_image_url(&part["image_url"]),
        ("input_file" | "input_audio", true) => Ok(()),
        (kind, _) => Err(format!("misplaced block {kind:?}")),
    })
}

fn gemini(model: &str, body: &Value) -> Verdict {
    let turns = list(&body["contents"]);
    user_first_and_last(turns)?;
    let is_current = model.contains("gemini-3");
    let mut waiting = Vec::new();
    let mut has_unsigned_step = false;
    let mut previous = "";
    for turn in turns {
        let (role, parts) = (string(&turn["role"]), list(&turn["parts"]));
        require!(matches!(role, "user" | "model"), "misplaced role {role:?}");
        require!(!parts.is_empty(), "empty content");
        parts.iter().try_for_each(|part| gemini_part(role, part, is_current))?;
        let names = |kind| -> Vec<_> {
            parts.iter().filter_map(|part| part.get(kind)).map(|inner| &inner["name"]).collect()
        };
        let answers = names("functionResponse");
        require!(answers == waiting, "responses {answers:?} do not answer calls {waiting:?}");
        waiting = names("functionCall");
        if let Some(first) = parts.iter().find(|part| part.get("functionCall").is_some()) {
            require!(previous == "user", "a call turn follows a model turn");
            has_unsigned_step |= first.get("thoughtSignature").is_none();
        } else if role == "user" && answers.is_empty() {
            has_unsigned_step = false;
        }
        previous = role;
    }
    require!(!(is_current && has_unsigned_step), "a call has no thoughtSignature");
    Ok(())
}

fn gemini_part(role: &str, part: &Value, results_hold_images: bool) -> Verdict {
    if let Some(signature) = part.get("thoughtSignature").map(string) {
        require!(spelled(signature, "+/=_-", usize::MAX), "thoughtSignature is not base64");
    }
    if let Some(call) = part.get("functionCall").filter(|_| role == "model") {
        require!(call["args"].is_object(), "arguments are not an object");
        has_name(&call["name"], "_-.:", 128)
    } else if let Some(result) = part.get("functionResponse").filter(|_| role == "user") {
        require!(result["response"].is_object(), "response is not an object");
        let images = list(&result["parts"]);
        require!(results_hold_images || images.is_empty(), "misplaced block in a result");
        images.iter().try_for_each(|image| gemini_part(role, image, false))
    } else if let Some(image) =
        part.get("inlineData").filter(|it| string(&it["mimeType"]).starts_with("image/"))
    {
        is_image(string(&image["mimeType"]), string(&image["data"]), usize::MAX)
    } else if ["inlineData", "fileData", "thoughtSignature"]
        .iter()
        .any(|name| part.get(name).is_some())
    {
        Ok(())
    } else {
        has_text(&part["text"])
    }
}
