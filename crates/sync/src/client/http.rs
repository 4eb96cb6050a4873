//! The calls over HTTP, which block.

use std::io::Read;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use lodger::unstable::sync::Transport;
use lodger::unstable::sync::messages::{
    DownloadRequest, DownloadResponse, PullRequest, PullResponse, PushRequest, PushResponse,
    UploadRequest, UploadResponse, WatchRequest, WatchResponse,
};
use lodger::{Error, ErrorKind, Result, TenantPath};
use parking_lot::Mutex;
use prost::Message;
use serde_json::Value;
use ureq::http::{HeaderValue, Response, StatusCode};
use ureq::{Agent, Body};

use super::Client;
use crate::connect::{self, CODES, END_OF_STREAM, UNAUTHENTICATED};

const UNARY: &str = "application/proto";
const STREAM: &str = "application/connect+proto";

/// A response ends with the record that takes it past a few megabytes.
const RESPONSE_BYTES: usize = 4 * lodger::limits::RECORD_BYTES;
const ERROR_BYTES: u64 = 64 << 10;

/// How long a call waits for the server's limit on its rate, before that counts as a failure.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) type JwtSource = Arc<dyn Fn() -> Result<String> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Http {
    agent: Agent,
    url: String,
    source: JwtSource,
    authorization: Arc<Mutex<Option<HeaderValue>>>,
    watched: WatchRequest,
    /// The pull that runs while the one before it is taken in.
    ahead: Arc<Mutex<Option<Ahead>>>,
}

struct Ahead {
    request: PullRequest,
    call: JoinHandle<Result<PullResponse>>,
}

impl Http {
    pub(super) fn new(client: &Client, tenant: &TenantPath) -> Result<Self> {
        Ok(Self {
            agent: client.trust.agent(&client.url)?,
            url: client.url.trim_end_matches('/').to_owned(),
            source: Arc::clone(&client.jwt),
            authorization: Arc::default(),
            watched: WatchRequest { tenant: tenant.to_string(), zones: client.zones.clone() },
            ahead: Arc::default(),
        })
    }

    /// Drops a pull that an earlier round has begun, since that may lack what has happened since.
    pub(super) fn begin_round(&self) {
        *self.ahead.lock() = None;
    }

    pub(super) fn call<R: Message + Default>(
        &self,
        path: &str,
        request: &impl Message,
    ) -> Result<R> {
        let request = request.encode_to_vec();
        // Most files are compressed already.
        let compressed = (path != connect::UPLOAD).then(|| connect::compress(&request)).flatten();
        let mut response =
            self.post(path, UNARY, compressed.as_ref().unwrap_or(&request), compressed.is_some())?;
        let mut body = response
            .body_mut()
            .with_config()
            .limit(RESPONSE_BYTES as u64)
            .read_to_vec()
            .map_err(unreachable)?;
        if response.headers().get("content-encoding").is_some_and(|it| it == "gzip") {
            // A damaged response says nothing about the request.
            body = connect::decompress(&body, RESPONSE_BYTES).map_err(unreachable)?;
        }
        R::decode(&*body).map_err(unreachable)
    }

    /// Calls `heard` with each response, while that returns `true`.
    pub(super) fn watch(&self, mut heard: impl FnMut(WatchResponse) -> bool) -> Result<()> {
        let request = connect::frame(0, &self.watched.encode_to_vec());
        let mut stream =
            self.post(connect::WATCH, STREAM, &request, false)?.into_body().into_reader();
        loop {
            let mut start = [0; 5];
            stream.read_exact(&mut start).map_err(unreachable)?;
            let [flags, length @ ..] = start;
            let mut message = Vec::new();
            let length = u64::from(u32::from_be_bytes(length)).min(ERROR_BYTES);
            stream.by_ref().take(length).read_to_end(&mut message).map_err(unreachable)?;
            if flags & END_OF_STREAM != 0 {
                let end: Value = serde_json::from_slice(&message).unwrap_or_default();
                if end["error"]["code"] == UNAUTHENTICATED {
                    *self.authorization.lock() = None;
                }
                return error_of(&end["error"]).map_or(Ok(()), Err);
            }
            if !heard(WatchResponse::decode(&*message).map_err(unreachable)?) {
                return Ok(());
            }
        }
    }

    fn post(
        &self,
        path: &str,
        content_type: &str,
        body: &[u8],
        is_compressed: bool,
    ) -> Result<Response<Body>> {
        let began = Instant::now();
        let mut is_refreshed = false;
        loop {
            let mut request = (self.agent.post(format!("{}{path}", self.url)))
                .content_type(content_type)
                .header("connect-protocol-version", "1")
                .header("authorization", self.authorization()?);
            if content_type == UNARY {
                request = request.header("accept-encoding", "gzip");
            }
            if is_compressed {
                request = request.header("content-encoding", "gzip");
            }
            let mut response = request.send(body).map_err(unreachable)?;

            // A page that a hotel's network puts in the way must not pass for an empty message.
            let status = response.status();
            if status == StatusCode::OK && response.body().mime_type() == Some(content_type) {
                return Ok(response);
            }
            let body = response
                .body_mut()
                .with_config()
                .limit(ERROR_BYTES)
                .read_to_vec()
                .unwrap_or_default();
            if status == StatusCode::UNAUTHORIZED {
                *self.authorization.lock() = None;
            }
            match status {
                StatusCode::UNAUTHORIZED if !std::mem::replace(&mut is_refreshed, true) => {}
                StatusCode::TOO_MANY_REQUESTS if began.elapsed() < PATIENCE => {
                    std::thread::sleep(Duration::from_millis(fastrand::u64(100..400)));
                }
                StatusCode::PAYLOAD_TOO_LARGE => {
                    return Err(Error::new(
                        ErrorKind::TooLarge,
                        "a proxy refuses a request of that size",
                    ));
                }
                _ => {
                    let error = error_of(&serde_json::from_slice(&body).unwrap_or_default());
                    let stranger = || {
                        unreachable(format_args!(
                            "the URL gives {status}, and no answer of a Lodger server"
                        ))
                    };
                    return Err(error.unwrap_or_else(stranger));
                }
            }
        }
    }

    fn authorization(&self) -> Result<HeaderValue> {
        let mut known = self.authorization.lock();
        if let Some(known) = &*known {
            return Ok(known.clone());
        }
        // The session acts on the kinds of errors, so the function's own must not pass for the server's.
        let jwt = (self.source)().map_err(|error| match error.kind() {
            ErrorKind::Unavailable => error,
            _ => Error::new(ErrorKind::PermissionDenied, format!("can't get a JWT: {error}")),
        })?;
        let mut value = HeaderValue::try_from(format!("Bearer {}", jwt.trim())).map_err(|_| {
            Error::new(ErrorKind::PermissionDenied, "the JWT has characters that none can have")
        })?;
        value.set_sensitive(true);
        Ok(known.insert(value).clone())
    }
}

impl Transport for Http {
    fn pull(&mut self, request: &PullRequest) -> Result<PullResponse> {
        let ahead = self.ahead.lock().take().filter(|ahead| ahead.request == *request);
        match ahead.and_then(|ahead| ahead.call.join().ok()) {
            Some(response) => response,
            None => self.call(connect::PULL, request),
        }
    }

    fn expect_pull(&mut self, request: PullRequest) {
        let (http, sent) = (Self { ahead: Arc::default(), ..self.clone() }, request.clone());
        let call = super::worker::spawn(move || http.call(connect::PULL, &sent));
        *self.ahead.lock() = call.ok().map(|call| Ahead { request, call });
    }

    fn push(&mut self, request: &PushRequest) -> Result<PushResponse> {
        self.call(connect::PUSH, request)
    }

    fn upload(&mut self, request: &UploadRequest) -> Result<UploadResponse> {
        self.call(connect::UPLOAD, request)
    }

    fn download(&mut self, request: &DownloadRequest) -> Result<DownloadResponse> {
        self.call(connect::DOWNLOAD, request)
    }
}

fn error_of(error: &Value) -> Option<Error> {
    let code = error["code"].as_str()?;
    let kind = match CODES.iter().find(|(_, known, _)| *known == code) {
        Some(&(kind, ..)) => kind,
        None if code == UNAUTHENTICATED => ErrorKind::PermissionDenied,
        None => ErrorKind::Unavailable,
    };
    Some(Error::new(
        kind,
        format!("the server says: {}", error["message"].as_str().unwrap_or(code)),
    ))
}

fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("can't reach the server: {cause}"))
}
