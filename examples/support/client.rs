//! A blocking HTTP client for three APIs. turnkeep writes the body and reads the stream.

use std::io::Read;
use std::time::{Duration, SystemTime};

use turnkeep::{Api, Delta, Failure, Message, Model, Prompt};
use ureq::Agent;
use ureq::http::{Response, Uri};

const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(crate) struct Client {
    agent: Agent,
    api: Api,
    url: Uri,
    key: Option<String>,
}

impl Client {
    /// An endpoint with no path gets the usual `/v1`.
    pub(crate) fn new(endpoint: &str, api: Api, key: Option<String>) -> Result<Self, String> {
        let route = match api {
            Api::OpenAiChat => "/chat/completions",
            Api::OpenAiResponses => "/responses",
            Api::AnthropicMessages => "/messages",
            _ => return Err(format!("this example has no client for {api}")),
        };
        let base = endpoint.trim_end_matches('/').trim_end_matches(route);
        let version = if base.matches('/').count() > 2 { "" } else { "/v1" };
        let url = format!("{base}{version}{route}").parse::<Uri>().ok();
        let url = url
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
            .ok_or_else(|| format!("{endpoint:?} is not a URL such as http://127.0.0.1:8080/v1"))?;
        let config = Agent::config_builder().http_status_as_error(false);
        let agent = config.timeout_global(Some(TIMEOUT)).build().into();
        Ok(Self { agent, api, url, key: key.filter(|key| !key.is_empty()) })
    }

    /// Describes one of the server's models. An API's owner takes fields that its imitators do not.
    pub(crate) fn model(&self, id: &str, window: u64) -> Model {
        let model = Model::new(self.api, id, window);
        match self.url.host() {
            Some("api.openai.com" | "api.anthropic.com") => model,
            _ => model.with_provider("local"),
        }
    }

    /// Sends a prompt, shows each piece of the reply as it arrives, and returns the whole.
    pub(crate) fn stream(
        &self,
        prompt: &Prompt,
        mut show: impl FnMut(Delta),
    ) -> Result<Message, Failure> {
        let mut body = self.post(prompt)?.into_body().into_reader();
        let (mut stream, mut buffer) = (prompt.model().reply_stream(), [0; 8192]);
        loop {
            match body.read(&mut buffer).map_err(Failure::transport)? {
                0 => return stream.finish(SystemTime::now()),
                length => stream.push(&buffer[..length])?.into_iter().for_each(&mut show),
            }
        }
    }

    fn post(&self, prompt: &Prompt) -> Result<Response<ureq::Body>, Failure> {
        let mut request = self.agent.post(&self.url).content_type("application/json");
        request = match (&self.key, self.api) {
            (Some(key), Api::AnthropicMessages) => {
                request.header("x-api-key", key).header("anthropic-version", "2023-06-01")
            }
            (Some(key), _) => request.header("Authorization", format!("Bearer {key}")),
            (None, _) => request,
        };
        request =
            prompt.headers().fold(request, |request, (name, value)| request.header(name, value));
        let body = serde_json::to_vec(&prompt.body().with_stream(true));
        let body = body.map_err(|error| Failure::new(error.to_string()))?;
        let mut response = request.send(body).map_err(|error| match error {
            ureq::Error::Timeout(_) => Failure::timeout(),
            ureq::Error::TlsRequired => {
                Failure::new("https needs a build with --features ureq/rustls")
            }
            error => Failure::transport(format!("cannot reach {}: {error}", self.url)),
        })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let failure = Failure::new(response.body_mut().read_to_string().unwrap_or_default());
        let headers = response
            .headers()
            .iter()
            .filter_map(|(name, value)| Some((name, value.to_str().ok()?)));
        let failure = headers
            .fold(failure, |failure, (name, value)| failure.with_header(name.as_str(), value));
        Err(failure.with_status(response.status().as_u16()))
    }
}
