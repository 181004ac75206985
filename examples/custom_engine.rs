//! A context engine that keeps the user's requests to remember something in the system prompt, and
//! leaves the history and its compaction to turnkeep. Run it with `cargo run --example custom_engine`.

use std::collections::HashMap;

use parking_lot::Mutex;
use turnkeep::context::{
    AssembleCall, Assembly, CompactCall, CompactOutcome, ContextEngine, EngineFuture, EngineInfo,
    EraseCall, IngestCall,
};
use turnkeep::{
    Api, Error, Extractive, Inbound, Memory, Message, Model, Request, Role, Sessions, Step,
};

/// One instance serves every session, so the notes are filed by session id.
#[derive(Default)]
struct Notebook(Mutex<HashMap<String, String>>);

impl ContextEngine for Notebook {
    fn info(&self) -> EngineInfo {
        EngineInfo::new("notebook", "Notes in the system prompt")
    }

    fn ingest<'a>(&'a self, call: IngestCall<'a>) -> EngineFuture<'a, bool> {
        let message = call.item().message();
        let is_note = message.role() == Role::User && message.text().starts_with("Remember");
        if is_note {
            let mut sessions = self.0.lock();
            let notes = sessions.entry(call.session().id().to_owned()).or_default();
            notes.push_str(&format!("The user said: {:?}\n", message.text()));
        }
        Box::pin(async move { Ok(is_note) })
    }

    fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly> {
        let notes = self.0.lock().get(call.session().id()).cloned().unwrap_or_default();
        Box::pin(async { Ok(Assembly::new(call.into_items()).with_system_prompt_addition(notes)) })
    }

    fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome> {
        call.delegate()
    }

    fn erase<'a>(&'a self, call: EraseCall<'a>) -> Option<EngineFuture<'a, ()>> {
        self.0.lock().retain(|session_id, _| !call.session_ids().contains(session_id));
        None
    }
}

fn main() -> Result<(), Error> {
    let sessions = Sessions::builder(Memory::new()).summarizer(Extractive).build()?;
    sessions.engines().register("notebook", "example", |_| Ok(Box::new(Notebook::default())))?;
    sessions.engines().select("notebook");
    let request = Request::new(Model::new(Api::OpenAiChat, "gpt-4.1", 128_000));

    futures_lite::future::block_on(async {
        for text in ["Remember that the gate code is 4417.", "What is the gate code?"] {
            let mut turn = sessions.begin(&Inbound::without_peer("terminal")).await?;
            turn.append(Message::user(text)).await?;
            if let Step::Send(prompt) = turn.prepare(&request).await? {
                println!("user:   {text}\nsystem: {}\n", prompt.system());
            }
            turn.append(Message::assistant("A model would answer here.")).await?;
            turn.finish().await?;
        }
        Ok(())
    })
}
