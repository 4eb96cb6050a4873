//! What both sides need of the Connect protocol: its paths, its error codes, gzip, and the frames of a stream.

use std::io::{Read, Write};
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use lodger::{Error, ErrorKind, Result};

pub(crate) const PULL: &str = "/lodger.sync.v1.SyncService/Pull";
pub(crate) const PUSH: &str = "/lodger.sync.v1.SyncService/Push";
pub(crate) const WATCH: &str = "/lodger.sync.v1.SyncService/Watch";
pub(crate) const UPLOAD: &str = "/lodger.sync.v1.SyncService/Upload";
pub(crate) const DOWNLOAD: &str = "/lodger.sync.v1.SyncService/Download";
pub(crate) const SHARE: &str = "/lodger.sync.v1.SyncService/Share";
pub(crate) const LIST_SHARES: &str = "/lodger.sync.v1.SyncService/ListShares";

/// How often a stream with no news says that it is alive.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(25);

/// The flag of a stream's last frame, which is JSON and holds its error, if any.
pub(crate) const END_OF_STREAM: u8 = 2;

/// Below this, compressing saves no packet.
const WORTH_COMPRESSING: usize = 1024;

/// The codes that tell a device more than to try again, and their HTTP status.
pub(crate) const CODES: [(ErrorKind, &str, u16); 4] = [
    (ErrorKind::PermissionDenied, "permission_denied", 403),
    (ErrorKind::TenantDeleted, "not_found", 404),
    (ErrorKind::InvalidArgument, "invalid_argument", 400),
    (ErrorKind::TooLarge, "out_of_range", 400),
];
pub(crate) const UNAUTHENTICATED: &str = "unauthenticated";

/// Returns `None` if the message is better sent as it is.
pub(crate) fn compress(message: &[u8]) -> Option<Vec<u8>> {
    let mut encoder = (message.len() >= WORTH_COMPRESSING)
        .then(|| GzEncoder::new(Vec::new(), Compression::fast()))?;
    encoder.write_all(message).ok()?;
    encoder.finish().ok().filter(|compressed| compressed.len() < message.len())
}

pub(crate) fn decompress(compressed: &[u8], limit: usize) -> Result<Vec<u8>> {
    let mut message = Vec::new();
    let read = GzDecoder::new(compressed).take(limit as u64 + 1).read_to_end(&mut message);
    read.map_err(|error| {
        Error::new(ErrorKind::InvalidArgument, format!("the message isn't valid gzip: {error}"))
    })?;
    if message.len() > limit { Err(too_large(limit)) } else { Ok(message) }
}

pub(crate) fn too_large(limit: usize) -> Error {
    Error::new(ErrorKind::TooLarge, format!("the message is over the limit of {limit} bytes"))
}

/// Returns a frame of a stream: its flags, its length, and the message.
pub(crate) fn frame(flags: u8, message: &[u8]) -> Vec<u8> {
    [&[flags][..], &(message.len() as u32).to_be_bytes(), message].concat()
}
