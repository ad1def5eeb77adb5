//! The settings that record what a run lacks. `doctor` and `replay` both name them.

pub const RECORD_CONTENT: &str = "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only, \
    or your instrumentation's setting";
pub const RAISE_LIMITS: &str = "raise OTEL_ATTRIBUTE_COUNT_LIMIT, for example to 4096, and unset \
    OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT";
pub const STOP_HIDING: &str =
    "unset OPENINFERENCE_HIDE_INPUTS and its like, or your instrumentation's setting";
pub const KEEP_MEDIA: &str = "raise OPENINFERENCE_BASE64_IMAGE_MAX_LENGTH or your \
    instrumentation's limit, and give `untaken fixture` the flag --keep-sensitive";
