//! The calls that have one response, and what every call goes through first.
//!
//! Nothing of a body is read before the JWT and the user's limits have passed. All that takes time then
//! runs on a thread for blocking work.

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use lodger::unstable::share_page;
use lodger::unstable::sync::messages::{
    DownloadRequest, ListSharesRequest, ListSharesResponse, PullRequest, PushRequest, ShareRequest,
    UploadRequest,
};
use lodger::unstable::sync::{self as hub};
use lodger::{Error, ErrorKind, Result};
use prost::Message;

use super::limits::{Admission, Use};
use super::rules::Visit;
use super::wire::{self, Codec, Failure};
use super::{Shared, User};
use crate::connect;

const UNARY: &str = "application/";

/// A call counts until its work is done, even if the client has gone, and until its answer is sent.
struct Answer {
    body: Vec<u8>,
    _admission: Admission,
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

pub(super) async fn pull(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    unary(shared, "Pull", headers, body, |shared, user, request: PullRequest| {
        let visit = Visit::begin(&shared.server, user, &request.tenant)?;
        let response = hub::pull(&visit.store, &request, &visit)?;
        shared.metrics.count_pull(&response);
        Ok(response)
    })
    .await
}

pub(super) async fn push(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    unary(shared, "Push", headers, body, |shared, user, request: PushRequest| {
        let visit = Visit::begin(&shared.server, user, &request.tenant)?;
        let response = hub::push(&visit.store, &request, &visit)?;
        shared.metrics.count_push(&response);
        Ok(response)
    })
    .await
}

pub(super) async fn upload(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    unary(shared, "Upload", headers, body, |shared, user, request: UploadRequest| {
        let visit = Visit::begin(&shared.server, user, &request.tenant)?;
        hub::upload(&visit.store, &request, &visit)
    })
    .await
}

pub(super) async fn download(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    unary(shared, "Download", headers, body, |shared, user, request: DownloadRequest| {
        let visit = Visit::begin(&shared.server, user, &request.tenant)?;
        hub::download(&visit.store, &request, &visit)
    })
    .await
}

pub(super) async fn share(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    unary(shared, "Share", headers, body, |shared, user, request: ShareRequest| {
        let share = request.share.unwrap_or_default();
        let visit = Visit::begin(&shared.server, user, &share.tenant)?;
        hub::share(&visit.store, &share, &visit)
    })
    .await
}

pub(super) async fn list_shares(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    unary(shared, "ListShares", headers, body, |shared, user, request: ListSharesRequest| {
        let server = &shared.server;
        if let Some(tenant) = &request.tenant {
            let visit = Visit::begin(server, user, tenant)?;
            return hub::list_shares(&visit.store, &visit);
        }
        let open = |tenant: &_| server.stores.open_existing(tenant);
        let page = share_page(server.stores.directory(), &user.subject, &request.after, &open)?;
        Ok(ListSharesResponse {
            shares: page.shares.into_iter().map(Into::into).collect(),
            next: page.next,
        })
    })
    .await
}

async fn unary<Q: Message + Default + 'static, A: Message + 'static>(
    shared: Arc<Shared>,
    method: &'static str,
    headers: HeaderMap,
    body: Body,
    answer: fn(&Shared, &User, Q) -> Result<A>,
) -> Response {
    let began = Instant::now();
    let respond = async {
        let (user, admission) = shared.admit(&headers, Use::Call).await?;
        let codec = Codec::of(&headers, UNARY)?;
        let is_gzipped = wire::is_gzipped(&headers, "content-encoding")?;
        let takes_gzip =
            wire::text(&headers, "accept-encoding").split(',').any(|it| it.trim() == "gzip");
        let limit = shared.server.limits.request_bytes;
        let body = wire::read_body(body, limit).await?;

        let work = move |shared: &Shared| {
            let body = if is_gzipped { connect::decompress(&body, limit)? } else { body };
            let request = shared.protocol.decode(&format!("{method}Request"), codec, &body)?;
            let response = shared.protocol.encode(
                &format!("{method}Response"),
                codec,
                &answer(shared, &user, request)?,
            )?;
            // Most files are compressed already.
            let compressed = (takes_gzip && method != "Download")
                .then(|| connect::compress(&response))
                .flatten();
            let is_compressed = compressed.is_some();
            let answer = Answer { body: compressed.unwrap_or(response), _admission: admission };
            Ok((is_compressed, Bytes::from_owner(answer)))
        };
        let (is_compressed, body) = shared.work(work).await?;
        let encoding = is_compressed.then_some([(header::CONTENT_ENCODING, "gzip")]);
        Ok::<_, Failure>((encoding, [(header::CONTENT_TYPE, codec.content_type(UNARY))], body))
    };
    let outcome = respond.await;
    shared.metrics.count_call(method, outcome.as_ref().err(), began.elapsed());
    outcome.into_response()
}

impl Shared {
    pub(super) async fn admit(
        self: &Arc<Self>,
        headers: &HeaderMap,
        kind: Use,
    ) -> Result<(User, Admission), Failure> {
        let jwt = match wire::text(headers, "authorization").split_once(' ') {
            Some((scheme, jwt)) if scheme.eq_ignore_ascii_case("bearer") => jwt.trim().to_owned(),
            _ => {
                return Err(Failure::unauthenticated(
                    "the call has no header \"Authorization: Bearer JWT\"",
                ));
            }
        };
        let auth = &self.server.auth;
        let user = if auth.may_block() {
            self.work(move |it| it.server.auth.check(&jwt)).await
        } else {
            auth.check(&jwt)
        };
        let user = user.map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => Failure::unauthenticated(error.to_string()),
            _ => Error::new(ErrorKind::Unavailable, error.to_string()).into(),
        })?;
        let admission = self
            .users
            .admit(&user.subject, kind, &self.server.limits)
            .map_err(Failure::exhausted)?;
        Ok((user, admission))
    }

    /// Runs what may block, once there is a worker for it.
    pub(super) async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker = Arc::clone(&self.workers).acquire_owned().await;
        let shared = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || {
            let _worker = worker;
            work(&shared)
        });
        done.await.map_err(|error| Error::new(ErrorKind::Cancelled, error.to_string()))?
    }
}
