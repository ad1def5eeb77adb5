"""Sorts a tool's exception into one of the error classes."""

from collections.abc import Mapping

from untaken._errors import Denied
from untaken._shapes import member
from untaken._vocabulary import ErrorClass

_STATUS_PATHS = ("status_code", "status", "response.status_code", "response.status", "code")
_BY_STATUS: dict[int, ErrorClass] = {
    **dict.fromkeys(range(400, 500), "validation"),
    **dict.fromkeys((401, 403), "authorization"),
    **dict.fromkeys((402, 409, 412), "conflict"),
    **dict.fromkeys((408, 429, 502, 503, 504), "transient"),
}
# By name, so that the clients' types are known without importing them. Few derive from the built-in ones.
_BY_TYPE_NAME: dict[str, ErrorClass] = {
    **dict.fromkeys(("TimeoutError", "TimeoutException", "Timeout", "APIConnectionError"), "transient"),
    **dict.fromkeys(("ConnectionError", "NetworkError", "ClientConnectionError"), "transient"),
    "PermissionError": "authorization",
    "ValueError": "validation",
    Denied.__name__: "policy",
}


def classify(error: BaseException, declared: Mapping[type[BaseException], ErrorClass]) -> ErrorClass:
    ancestry = type(error).__mro__
    for kind in ancestry:
        if kind in declared:
            return declared[kind]
    if (status := _http_status(error)) in _BY_STATUS:
        return _BY_STATUS[status]
    return next((_BY_TYPE_NAME[kind.__name__] for kind in ancestry if kind.__name__ in _BY_TYPE_NAME), "internal")


def _http_status(error: BaseException) -> int:
    for path in _STATUS_PATHS:
        try:
            status = member(error, path)
        except Exception:
            continue
        if isinstance(status, int) and 400 <= status < 600:
            return status
    return 0
