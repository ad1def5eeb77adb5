//! Stores an OTLP export request, whether it came over HTTP or over gRPC.

use axum::body::Body;
use bytes::Bytes;
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Compression};
use untaken_service::{Failure, FailureKind, Service};
use untaken_store::DuplicateCheck;

use crate::admission::{Admission, AdmittedBody, RefusedBody};
use crate::refused_body::{self, BodyFormat};

/// A request that has been authorized and read, but not yet decompressed or decoded.
pub(crate) struct ExportRequest {
    pub(crate) signal: Signal,
    pub(crate) encoding: Encoding,
    pub(crate) compression: Option<Compression>,
    pub(crate) body: AdmittedBody,
}

/// Returns the body of the response, once the records are durable.
pub(crate) async fn store(
    admission: &Admission,
    service: &Service,
    request: ExportRequest,
) -> Result<Vec<u8>, Failure> {
    let signal = request.signal;
    let encoding = request.encoding;
    let body = decompress(admission, service, request).await?;
    admission
        .write(service, body, move |service, bytes| {
            decode_and_append(service, signal, encoding, bytes)
        })
        .await
}

/// If the body is refused for good, the runs that can be made out in it get a gap.
async fn decompress(
    admission: &Admission,
    service: &Service,
    request: ExportRequest,
) -> Result<AdmittedBody, Failure> {
    // This shares the buffer, and does not copy it.
    let as_sent = request.body.bytes.clone();
    let result = admission
        .decompress(request.body, request.compression)
        .await;

    if let Err(failure) = &result
        && failure.kind != FailureKind::Unavailable
    {
        let format = BodyFormat {
            signal: request.signal,
            compression: request.compression,
            framing_bytes: 0,
        };
        let body = RefusedBody {
            already_read: as_sent.into(),
            unread: Body::empty().into_data_stream(),
        };
        refused_body::record_gaps(service, format, body);
    }
    result
}

/// A request that does not decode is refused whole, but what was lost with it is stored first.
fn decode_and_append(
    service: &Service,
    signal: Signal,
    encoding: Encoding,
    body: Bytes,
) -> Result<Vec<u8>, Failure> {
    let mut batch = Batch::new(service.limits());
    if let Err(error) = otlp::decode(signal, encoding, body, &mut batch) {
        batch.keep_only_losses();
        service.append(batch, DuplicateCheck::Later)?;
        return Err(Failure::invalid(format!(
            "the request was refused: {error}"
        )));
    }

    let report = service.append(batch, DuplicateCheck::Later)?;
    Ok(otlp::success_body(signal, encoding, &report.rejections))
}
