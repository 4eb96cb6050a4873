//! `Watch`: a stream that tells a device when to pull. While it waits it is a timer and a store's watch,
//! with no thread and no snapshot.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use lodger::kv::Watch;
use lodger::unstable::import::shared_database;
use lodger::unstable::sync::messages::{WatchRequest, WatchResponse};
use lodger::unstable::sync::{Heads, look};
use serde_json::json;

use super::limits::{Admission, Use};
use super::monitoring::OpenStream;
use super::rules::Visit;
use super::wire::{self, Codec, Failure};
use super::{Shared, User};
use crate::connect::{self, END_OF_STREAM, HEARTBEAT};

const STREAM: &str = "application/connect+";
const REQUEST_BYTES: usize = 256 << 10;
const COMPRESSED: u8 = 1;

struct Watcher {
    shared: Arc<Shared>,
    asked: Arc<(User, WatchRequest)>,
    codec: Codec,
    /// `None` until it has looked.
    seen: Option<Seen>,
    admission: Admission,
    _counted: OpenStream,
}

struct Seen {
    heads: Heads,
    watch: Watch,
    /// A cluster's home that has been given up never hears of another change.
    can_miss_changes: bool,
}

pub(super) async fn watch(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let began = Instant::now();
    let codec = match Codec::of(&headers, STREAM) {
        Ok(codec) => codec,
        Err(failure) => return failure.into_response(),
    };
    let watcher = Watcher::begin(&shared, codec, &headers, body).await;
    shared.metrics.count_call("Watch", watcher.as_ref().err(), began.elapsed());

    // In a stream, every error is the last frame.
    let frames = stream::unfold(Some(watcher), async |watcher| {
        let (frame, rest) = match watcher? {
            Ok(mut watcher) => match watcher.next().await {
                Ok(Some(message)) => (connect::frame(0, &message), Some(Ok(watcher))),
                end => (last_frame(end.err()), None),
            },
            Err(failure) => (last_frame(Some(failure)), None),
        };
        Some((Ok::<_, Infallible>(frame), rest))
    });
    // Otherwise nginx would hold the frames back.
    let unbuffered = [("x-accel-buffering", "no")];
    ([(header::CONTENT_TYPE, codec.content_type(STREAM))], unbuffered, Body::from_stream(frames))
        .into_response()
}

fn last_frame(failure: Option<Failure>) -> Vec<u8> {
    let end = failure.map_or(json!({}), |failure| json!({"error": failure.to_json()}));
    connect::frame(END_OF_STREAM, end.to_string().as_bytes())
}

impl Watcher {
    async fn begin(
        shared: &Arc<Shared>,
        codec: Codec,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Self, Failure> {
        let (user, admission) = shared.admit(headers, Use::Stream).await?;
        wire::is_gzipped(headers, "connect-content-encoding")?;
        let body = wire::read_body(body, REQUEST_BYTES).await?;
        let message = match body.split_first_chunk() {
            Some((&[flags, a, b, c, d], message))
                if u32::from_be_bytes([a, b, c, d]) as usize == message.len() =>
            {
                if flags & COMPRESSED == 0 {
                    message
                } else {
                    &connect::decompress(message, REQUEST_BYTES)?
                }
            }
            _ => return Err(wire::malformed("it isn't one frame").into()),
        };
        let request = shared.protocol.decode("WatchRequest", codec, message)?;
        Ok(Self {
            shared: Arc::clone(shared),
            asked: Arc::new((user, request)),
            codec,
            seen: None,
            admission,
            _counted: shared.metrics.open_stream(),
        })
    }

    /// Returns the next response, or `None` once the server stops.
    async fn next(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let heartbeat = tokio::time::Instant::now() + HEARTBEAT;
        let mut is_stopping = self.shared.is_stopping.subscribe();
        let changed = loop {
            let Ok(left) = self.asked.0.expires.duration_since(SystemTime::now()) else {
                return Err(Failure::unauthenticated("the JWT has expired"));
            };
            let Some(seen) = &mut self.seen else { break self.look().await? };
            let is_quiet = tokio::select! {
                _ = is_stopping.wait_for(|&it| it) => return Ok(None),
                // If it has failed, the next look says why.
                _ = &mut seen.watch => false,
                () = tokio::time::sleep_until(heartbeat) => true,
                () = tokio::time::sleep(left), if left < HEARTBEAT => continue,
            };
            let changed = (!is_quiet || seen.can_miss_changes) && self.look().await?;
            if changed || is_quiet {
                break changed;
            }
        };
        Ok(Some(self.shared.protocol.encode(
            "WatchResponse",
            self.codec,
            &WatchResponse { changed },
        )?))
    }

    /// Returns whether the zones have changed. The user's access is checked each time.
    async fn look(&mut self) -> Result<bool, Failure> {
        let asked = Arc::clone(&self.asked);
        let turn = Arc::clone(&self.admission.turn).lock_owned().await;
        let look = move |shared: &Shared| {
            let _turn = turn;
            let (user, request) = &*asked;
            let visit = Visit::begin(&shared.server, user, &request.tenant)?;
            let (heads, watch) = look(&visit.store, &request.zones, &visit)?;
            Ok(Seen { heads, watch, can_miss_changes: shared_database(&visit.store).is_none() })
        };
        let seen = self.shared.work(look).await?;
        let has_changed = self.seen.as_ref().is_none_or(|earlier| earlier.heads != seen.heads);
        self.seen = Some(seen);
        Ok(has_changed)
    }
}
