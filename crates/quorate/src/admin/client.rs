//! Calls the admin API on whichever node answers.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::Args;
use quorate_server::api::{self, Cluster};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{Method, Request, StatusCode, Uri, header};
use ureq::{Agent, Error, Timeout};

use super::failure::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const GET_TIMEOUT: Duration = Duration::from_secs(3);
/// A node holds a change while it waits for a leader.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Target {
    /// The admin address of any node, or several with commas. The password is QUORATE_PASSWORD
    #[arg(long, env = "QUORATE_ADMIN", value_name = "URL", value_delimiter = ',')]
    #[arg(default_value = "http://127.0.0.1:8000", value_parser = parse_url)]
    admin: Vec<String>,
    /// Give up once a cluster that has answered is silent for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    patience: u32,
}

pub struct Call {
    method: Method,
    path: String,
    body: Option<String>,
}

impl Call {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, path: path.into(), body: None }
    }

    pub fn post(path: &str, body: &impl Serialize) -> Self {
        let body = serde_json::to_string(body).expect("the API's types are JSON");
        Self { body: Some(body), ..Self::new(Method::POST, path) }
    }
}

pub struct Client {
    agent: Agent,
    password: Option<String>,
    /// The first is the one to ask.
    urls: VecDeque<String>,
    pub patience: Duration,
}

impl Client {
    /// Tries each of the given nodes once, and learns of the others from the first that answers.
    pub fn connect(target: &Target) -> Result<(Self, Cluster), Failure> {
        // The password goes to the nodes, and nowhere else.
        let config = Agent::config_builder().proxy(None).max_redirects(0);
        // A call on a connection that the node has just closed would have an unknown outcome.
        let config = config.max_idle_connections(0).timeout_connect(Some(CONNECT_TIMEOUT));
        let mut client = Self {
            agent: config.http_status_as_error(false).build().into(),
            password: std::env::var("QUORATE_PASSWORD").ok(),
            urls: target.admin.iter().cloned().collect(),
            patience: Duration::ZERO,
        };
        let cluster: Cluster = client.get("/v1/cluster")?;
        let others = cluster.nodes.iter().filter(|node| node.id != cluster.answered_by);
        for url in others.map(|node| format!("http://{}", node.admin_address)) {
            if !client.urls.contains(&url) {
                client.urls.push_back(url);
            }
        }
        client.patience = Duration::from_secs(target.patience.into());
        Ok((client, cluster))
    }

    pub fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T, Failure> {
        self.read(&Call::new(Method::GET, path))
    }

    /// Makes a call that is safe to repeat.
    pub fn read<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T, Failure> {
        self.persist(call, |failure| !matches!(failure, Failure::Refused { .. }))
    }

    /// Makes a call that must reach the cluster at most once.
    pub fn write<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T, Failure> {
        self.persist(call, |failure| matches!(failure, Failure::Unsent(_)))
    }

    pub fn turn_to_next_node(&mut self) {
        self.urls.rotate_left(1);
    }

    fn persist<T: DeserializeOwned>(
        &mut self,
        call: &Call,
        may_repeat: fn(&Failure) -> bool,
    ) -> Result<T, Failure> {
        let (start, mut tries) = (Instant::now(), 0);
        loop {
            let failure = match self.send(call) {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            self.turn_to_next_node();
            tries += 1;
            let has_tried_all = tries >= self.urls.len();
            if !may_repeat(&failure) || (has_tried_all && start.elapsed() >= self.patience) {
                return Err(failure);
            }
            if has_tried_all {
                sleep(RETRY_INTERVAL);
            }
        }
    }

    fn send<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Failure> {
        let url = &self.urls[0];
        let mut request =
            Request::builder().method(&call.method).uri(format!("{url}{}", call.path));
        if let Some(password) = &self.password {
            request = request.header(header::AUTHORIZATION, format!("Bearer {password}"));
        }
        if call.body.is_some() {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }
        let limit = if call.method == Method::GET { GET_TIMEOUT } else { CHANGE_TIMEOUT };
        let exchange = || -> Result<_, Error> {
            let request = request.body(call.body.as_deref().unwrap_or_default())?;
            let request = self.agent.configure_request(request).timeout_global(Some(limit));
            let mut response = self.agent.run(request.build())?;
            Ok((response.status(), response.body_mut().read_to_vec()?))
        };
        let (status, body) = exchange().map_err(|error| match is_unsent(&error) {
            true => Failure::Unsent(format!("cannot reach {url}: {error}")),
            false => Failure::Unanswered(format!("no answer from {url}: {error}")),
        })?;

        let foreign =
            |_| Failure::Unanswered(format!("{url} does not answer as an admin API does"));
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(foreign);
        }
        let api::Error { error: cause } = serde_json::from_slice(&body).map_err(foreign)?;
        Err(match status {
            StatusCode::UNAUTHORIZED => {
                Failure::Refused { status, cause: "set QUORATE_PASSWORD to the password".into() }
            }
            _ if status.is_client_error() => Failure::Refused { status, cause },
            _ => Failure::Unanswered(format!("{url}: {cause}")),
        })
    }
}

fn is_unsent(error: &Error) -> bool {
    match error {
        Error::Io(error) => error.kind() == ErrorKind::ConnectionRefused,
        Error::Timeout(stage) => matches!(stage, Timeout::Resolve | Timeout::Connect),
        Error::Http(_) | Error::HostNotFound | Error::ConnectionFailed => true,
        _ => false,
    }
}

fn parse_url(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<Uri>().ok().filter(|uri| {
        matches!(uri.scheme_str(), None | Some("http")) && matches!(uri.path(), "" | "/")
    });
    let authority = uri.as_ref().and_then(Uri::authority);
    let authority = authority.filter(|it| it.port().is_some() || it.as_str() == it.host());
    authority.map(|authority| format!("http://{authority}")).ok_or("give http://HOST:PORT")
}
