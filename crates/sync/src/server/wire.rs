//! Requests, responses and errors as the Connect protocol has them.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use lodger::unstable::sync::{from_json, to_json};
use lodger::{Error, ErrorKind, Result};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};
use prost_reflect::{DescriptorPool, Kind, MessageDescriptor};
use serde_json::{Value, json};

use crate::connect::{self, CODES, UNAUTHENTICATED};

/// A client that sends nothing for so long gives up its place.
const STALL: Duration = Duration::from_secs(60);

/// In all of a request. An empty message takes two bytes to send, and a hundred to hold.
const MOST_FIELDS: usize = 200_000;

pub(super) struct Protocol(DescriptorPool);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Codec {
    Protobuf,
    Json,
}

/// An error as a client gets it.
pub(super) struct Failure {
    pub(super) code: &'static str,
    status: StatusCode,
    message: String,
}

impl Protocol {
    pub(super) fn load() -> Result<Self> {
        let encoded = include_bytes!(concat!(env!("OUT_DIR"), "/sync.bin"));
        DescriptorPool::decode(&encoded[..])
            .map(Self)
            .map_err(|error| Error::new(ErrorKind::InvalidSchema, error.to_string()))
    }

    fn message(&self, name: &str) -> Result<MessageDescriptor> {
        let message = self.0.get_message_by_name(&format!("lodger.sync.v1.{name}"));
        message.ok_or_else(|| {
            Error::new(ErrorKind::InvalidSchema, format!("the protocol has no {name}"))
        })
    }

    pub(super) fn decode<M: Message + Default>(
        &self,
        name: &str,
        codec: Codec,
        body: &[u8],
    ) -> Result<M> {
        let descriptor = self.message(name)?;
        let transcoded = match codec {
            Codec::Protobuf => None,
            Codec::Json => Some(from_json(&descriptor, str::from_utf8(body).map_err(malformed)?)?),
        };
        let encoded = transcoded.as_deref().unwrap_or(body);
        count_fields(&descriptor, encoded, &mut 0)?;
        M::decode(encoded).map_err(malformed)
    }

    pub(super) fn encode(
        &self,
        name: &str,
        codec: Codec,
        message: &impl Message,
    ) -> Result<Vec<u8>> {
        let encoded = message.encode_to_vec();
        if codec == Codec::Json { to_json(&self.message(name)?, &encoded) } else { Ok(encoded) }
    }
}

fn count_fields(descriptor: &MessageDescriptor, mut rest: &[u8], count: &mut usize) -> Result<()> {
    while !rest.is_empty() {
        *count += 1;
        if *count > MOST_FIELDS {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("a request can have {MOST_FIELDS} fields"),
            ));
        }
        let (number, form) = decode_key(&mut rest).map_err(malformed)?;
        match descriptor.get_field(number).map(|field| field.kind()) {
            Some(Kind::Message(inner)) if form == WireType::LengthDelimited => {
                let len = prost::decode_length_delimiter(&mut rest).map_err(malformed)?;
                count_fields(
                    &inner,
                    rest.split_off(..len).ok_or_else(|| malformed("it is cut off"))?,
                    count,
                )?;
            }
            _ => {
                skip_field(form, number, &mut rest, DecodeContext::default()).map_err(malformed)?
            }
        }
    }
    Ok(())
}

pub(super) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("the request is malformed: {cause}"))
}

impl Codec {
    /// `prefix` comes before the codec's name in the content type.
    pub(super) fn of(headers: &HeaderMap, prefix: &str) -> Result<Self, Failure> {
        let content_type =
            text(headers, "content-type").split(';').next().unwrap_or_default().trim();
        let codec = [Self::Protobuf, Self::Json]
            .into_iter()
            .find(|it| content_type.eq_ignore_ascii_case(&it.content_type(prefix)));
        let message = format!("the content type must be {prefix}proto or {prefix}json");
        codec.ok_or(Failure {
            code: "unimplemented",
            status: StatusCode::UNSUPPORTED_MEDIA_TYPE,
            message,
        })
    }

    pub(super) fn content_type(self, prefix: &str) -> String {
        format!("{prefix}{}", if self == Self::Json { "json" } else { "proto" })
    }
}

/// Returns a header, or nothing if that is missing or no text.
pub(super) fn text<'h>(headers: &'h HeaderMap, name: &str) -> &'h str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(super) fn is_gzipped(headers: &HeaderMap, name: &str) -> Result<bool, Failure> {
    match text(headers, name) {
        "" | "identity" => Ok(false),
        "gzip" => Ok(true),
        _ => Err(Failure::new(
            "unimplemented",
            StatusCode::NOT_IMPLEMENTED,
            "the only compression is gzip",
        )),
    }
}

pub(super) async fn read_body(body: Body, limit: usize) -> Result<Vec<u8>, Failure> {
    let cut_off =
        || Failure::new("canceled", StatusCode::REQUEST_TIMEOUT, "the request is cut off");
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    let mut total = 0;
    while let Some(chunk) =
        tokio::time::timeout(STALL, chunks.next()).await.map_err(|_| cut_off())?
    {
        let chunk: Bytes = chunk.map_err(|_| cut_off())?;
        total += chunk.len();
        // A client hears why it is refused only if it gets to the end of its request.
        match total {
            _ if total <= limit => bytes.extend_from_slice(&chunk),
            _ if total <= limit.max(2 * lodger::limits::RECORD_BYTES) => {}
            _ => break,
        }
    }
    if total > limit { Err(connect::too_large(limit).into()) } else { Ok(bytes) }
}

impl Failure {
    fn new(code: &'static str, status: StatusCode, message: impl Into<String>) -> Self {
        Self { code, status, message: message.into() }
    }

    pub(super) fn unauthenticated(message: impl Into<String>) -> Self {
        Self::new(UNAUTHENTICATED, StatusCode::UNAUTHORIZED, message)
    }

    pub(super) fn exhausted(message: String) -> Self {
        Self::new("resource_exhausted", StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub(super) fn to_json(&self) -> Value {
        json!({"code": self.code, "message": self.message})
    }
}

/// An error that isn't the caller's own may name files, hosts or other stores, so it goes only to the log.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::InvalidToken | ErrorKind::InvalidRecord => ErrorKind::InvalidArgument,
            kind => kind,
        };
        if let Some(&(_, code, status)) = CODES.iter().find(|(known, ..)| *known == kind) {
            return Self::new(
                code,
                StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST),
                error.to_string(),
            );
        }
        tracing::warn!(%error, "a sync call has failed");
        Self::new(
            "unavailable",
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the store can't be used now ({kind:?})"),
        )
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge =
            (self.code == UNAUTHENTICATED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (
            self.status,
            challenge,
            [(header::CONTENT_TYPE, "application/json")],
            self.to_json().to_string(),
        )
            .into_response()
    }
}
