"""Assigns an error class, such as `transient`, to a tool's exception."""

from collections.abc import Mapping

from untaken._errors import Denied
from untaken._shapes import get_path
from untaken._vocabulary import ErrorClass

DeclaredErrors = Mapping[type[BaseException], ErrorClass]
"""The error classes that a tool declares for its exception types."""

# Where the exceptions of common HTTP clients keep the status.
_HTTP_STATUS_PATHS = ("status_code", "status", "response.status_code", "response.status", "code")

# The first line is the default for client errors, and the later lines override it.
_CLASS_BY_HTTP_STATUS: dict[int, ErrorClass] = {
    **dict.fromkeys(range(400, 500), "validation"),
    **dict.fromkeys((401, 403), "authorization"),
    **dict.fromkeys((402, 409, 412), "conflict"),
    **dict.fromkeys((408, 429, 502, 503, 504), "transient"),
}

# Types are matched by name, because few HTTP clients derive theirs from the built-in ones, and the SDK does not
# import the clients.
_CLASS_BY_TYPE_NAME: dict[str, ErrorClass] = {
    "TimeoutError": "transient",
    "TimeoutException": "transient",
    "Timeout": "transient",
    "APIConnectionError": "transient",
    "ConnectionError": "transient",
    "NetworkError": "transient",
    "ClientConnectionError": "transient",
    "PermissionError": "authorization",
    "ValueError": "validation",
    Denied.__name__: "policy",
}


def classify_error(error: BaseException, declared: DeclaredErrors) -> ErrorClass:
    """Uses the tool's declaration, or else the error's HTTP status, or else the name of the error's type."""
    error_types = type(error).__mro__
    for error_type in error_types:
        if error_type in declared:
            return declared[error_type]

    status = _http_status(error)
    if status is not None and status in _CLASS_BY_HTTP_STATUS:
        return _CLASS_BY_HTTP_STATUS[status]

    for error_type in error_types:
        if error_type.__name__ in _CLASS_BY_TYPE_NAME:
            return _CLASS_BY_TYPE_NAME[error_type.__name__]
    return "internal"


def _http_status(error: BaseException) -> int | None:
    for path in _HTTP_STATUS_PATHS:
        try:
            status = get_path(error, path)
        except Exception:
            continue
        if isinstance(status, int) and 400 <= status < 600:
            return status
    return None
