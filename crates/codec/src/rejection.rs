//! The reasons for which a record is rejected.

/// How deeply an attribute's arrays and maps may nest. The protobuf and JSON decoders have limits
/// of their own, which are only slightly higher.
pub const MAX_NESTING: usize = 30;

/// Why a span or log record was rejected. The messages never quote the record's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Rejection {
    #[error("it is not a valid OTLP record")]
    Malformed,
    #[error("its `{0}` has the wrong type")]
    WrongType(&'static str),
    #[error("its trace id is missing or is not 16 bytes")]
    InvalidTraceId,
    #[error("its span id is missing or is not 8 bytes")]
    InvalidSpanId,
    #[error("its parent span id is not 8 bytes")]
    InvalidParentId,
    #[error("it is a log record with no trace id, so it belongs to no run")]
    LogWithoutTraceId,
    #[error(
        "it is an evaluation with no trace id, and its response id is not that of exactly one recent run"
    )]
    UnknownResponse,
    #[error("its resource's `untaken.tenant` is no tenant that its sender may write to")]
    ForbiddenTenant,
    #[error("its values nest deeper than the limit of {MAX_NESTING}")]
    TooDeep,
    #[error("its decision has more candidates than the limit of {0} (`limits.candidates`)")]
    TooManyCandidates(usize),
    #[error("its run has more spans than the limit of {0} (`limits.spans_per_run`)")]
    RunTooLong(usize),
    #[error("its run is larger than the limit of {0} MiB (`limits.run_mib`)")]
    RunTooLarge(u16),
    #[error("its request, or its line of a file, is larger than `limits.body_mib`")]
    BodyTooLarge,
    #[error("its request, or its line of a file, could not be read")]
    BodyUnreadable,
    #[error(
        "it is a transcript that could not be read; once it is mended and imported, erase this run"
    )]
    UnreadableTranscript,
    #[error("a part of its file could not be read or was not understood")]
    PartlyUnderstood,
    #[error("it had not ended when its file was exported, or the export left it out")]
    NotInFile,
    #[error("the run may go on in another page of its export; import all the pages together")]
    OnOtherPage,
}
