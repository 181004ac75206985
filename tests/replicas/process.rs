//! Other processes, each of which is this program again, running one ignored test.

use std::env;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

const CHILD_VARIABLE: &str = "TURNKEEP_TEST_CHILD";

/// Killed when it is dropped.
pub(crate) struct Process {
    pub(crate) child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub(crate) fn start(test: &str, variables: &[(&str, &str)]) -> Self {
        let mut child = Command::new(env::current_exe().unwrap())
            .args([test, "--exact", "--ignored", "--nocapture"])
            .env(CHILD_VARIABLE, "1")
            .env_remove("MODEL_URL")
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output }
    }

    pub(crate) fn is_child() -> bool {
        env::var_os(CHILD_VARIABLE).is_some()
    }

    /// Waits for a line that has `marker`, and gives the rest of it.
    pub(crate) fn read_after(&mut self, marker: &str) -> String {
        let rest = self.output.find_map(|line| Some(line.ok()?.split_once(marker)?.1.to_owned()));
        rest.unwrap_or_else(|| panic!("the process ended before it printed {marker:?}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
#[ignore = "the body of a child process"]
fn gateway() -> ExitCode {
    if Process::is_child() { crate::gateway::main() } else { ExitCode::SUCCESS }
}

pub(crate) fn start_gateway(variables: &[(&str, &str)]) -> (Process, Client) {
    let variables = [variables, &[("GATEWAY_PORT", "0")]].concat();
    let mut process = Process::start("process::gateway", &variables);
    let base = format!("http://{}", process.read_after(" at http://"));
    let config = ureq::Agent::config_builder().proxy(None);
    let agent = config.timeout_global(Some(Duration::from_mins(2))).build().into();
    (process, Client { base, agent })
}

pub(crate) struct Client {
    base: String,
    agent: ureq::Agent,
}

impl Client {
    /// `Ok` is the gateway's word that the message is stored.
    pub(crate) fn post(&self, user: &str, id: &str, text: &str) -> Result<Events, ureq::Error> {
        self.send("/messages", json!({"user": user, "id": id, "text": text}))
    }

    pub(crate) fn send(&self, path: &str, body: Value) -> Result<Events, ureq::Error> {
        let request =
            self.agent.post(format!("{}{path}", self.base)).content_type("application/json");
        Ok(Events(request.send(body.to_string())?.into_body()))
    }

    pub(crate) fn delete(&self, path: &str) -> Result<(), ureq::Error> {
        self.agent.delete(format!("{}{path}", self.base)).call().map(drop)
    }

    pub(crate) fn download(&self, path: &str) -> String {
        let response = self.agent.get(format!("{}{path}", self.base)).call().unwrap();
        response.into_body().read_to_string().unwrap()
    }

    pub(crate) fn say(&self, user: &str, id: &str, text: &str) -> String {
        self.post(user, id, text).unwrap().reply().unwrap()
    }

    pub(crate) fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, ureq::Error> {
        let request = self.agent.get(format!("{}{path}", self.base));
        let body = request.query_pairs(query.iter().copied()).call()?.into_body();
        Ok(serde_json::from_reader(body.into_reader()).unwrap())
    }

    /// The texts of all the user's pages, oldest first.
    pub(crate) fn history(&self, user: &str) -> Vec<String> {
        let (mut texts, mut older) = (Vec::new(), None::<String>);
        loop {
            let mut query = vec![("user", user), ("limit", "3")];
            query.extend(older.as_deref().map(|cursor| ("before", cursor)));
            let page = self.get("/history", &query).unwrap();
            let messages = page["messages"].as_array().unwrap().iter();
            texts.splice(..0, messages.map(|message| message["text"].as_str().unwrap().to_owned()));
            match page["older"].as_str() {
                Some(cursor) => older = Some(cursor.to_owned()),
                None => return texts,
            }
        }
    }
}

pub(crate) struct Events(ureq::Body);

impl Events {
    pub(crate) fn text(mut self) -> String {
        self.0.read_to_string().unwrap()
    }

    /// What a client would show once it is `done`, or else why it never was.
    pub(crate) fn reply(mut self) -> Result<String, String> {
        let stream = self.0.read_to_string().map_err(|error| error.to_string())?;
        let mut shown = String::new();
        for (name, data) in stream.split("\n\n").filter_map(|event| event.split_once("\ndata: ")) {
            let data: Value = serde_json::from_str(data).unwrap();
            match name {
                "event: text" => shown.push_str(data["text"].as_str().unwrap()),
                "event: tool" => {}
                "event: restart" => shown.clear(),
                "event: done" => return Ok(shown),
                _ => break,
            }
        }
        Err(stream)
    }
}
