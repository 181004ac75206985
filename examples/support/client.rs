//! A blocking client for Chat Completions. turnkeep writes the body and reads the reply.

use std::time::{Duration, SystemTime};

use turnkeep::{Failure, Message, Prompt};
use ureq::Agent;
use ureq::http::Uri;

const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(crate) struct Client {
    agent: Agent,
    url: Uri,
    key: Option<String>,
}

impl Client {
    /// An endpoint with no path gets the usual `/v1`.
    pub(crate) fn new(endpoint: &str, key: Option<String>) -> Result<Self, String> {
        let base = endpoint.trim_end_matches('/').trim_end_matches("/chat/completions");
        let version = if base.matches('/').count() > 2 { "" } else { "/v1" };
        let url = format!("{base}{version}/chat/completions").parse::<Uri>().ok();
        let url = url
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
            .ok_or_else(|| format!("{endpoint:?} is not a URL such as http://127.0.0.1:8080/v1"))?;
        let config = Agent::config_builder().http_status_as_error(false);
        let agent = config.timeout_global(Some(TIMEOUT)).build().into();
        Ok(Self { agent, url, key: key.filter(|key| !key.is_empty()) })
    }

    /// OpenAI's own server takes fields that its imitators do not.
    pub(crate) fn provider(&self) -> &'static str {
        if self.url.host() == Some("api.openai.com") { "openai" } else { "openai-compatible" }
    }

    pub(crate) fn send(&self, prompt: &Prompt) -> Result<Message, Failure> {
        let body = serde_json::to_vec(&prompt.body()).map_err(failure)?;
        let (status, reply) = self.post(&body).map_err(|error| match error {
            ureq::Error::Timeout(_) => Failure::timeout(),
            ureq::Error::TlsRequired => failure("https needs a build with --features ureq/rustls"),
            error => failure(format!("cannot reach {}: {error}", self.url)),
        })?;
        if status != 200 {
            return Err(failure(String::from_utf8_lossy(&reply)).with_status(status));
        }
        prompt.model().read_reply(&reply, SystemTime::now()).map_err(failure)
    }

    fn post(&self, body: &[u8]) -> Result<(u16, Vec<u8>), ureq::Error> {
        let mut request = self.agent.post(&self.url).content_type("application/json");
        if let Some(key) = &self.key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let mut response = request.send(body)?;
        Ok((response.status().as_u16(), response.body_mut().read_to_vec()?))
    }
}

fn failure(cause: impl ToString) -> Failure {
    Failure::new(cause.to_string())
}
