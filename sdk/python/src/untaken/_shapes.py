"""Treats the app's values as objects, lists and numbers, whatever their Python types are."""

import copy
import dataclasses
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

LIST_TYPES = (list, tuple, set, frozenset, deque, range)
BYTES_TYPES = (bytes, bytearray, memoryview)


def is_number(value: object) -> bool:
    return isinstance(value, (int, float, Decimal, Real)) and not isinstance(value, bool)


def unwrap_value(value: Any) -> Any:
    """The plain Python value of an enum member or a NumPy value. Anything else is returned unchanged."""
    if isinstance(value, Enum):
        return value.value
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    return value


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The fields of a mapping, a dataclass, a Pydantic model or a named tuple, or `None` for any other value."""
    if isinstance(value, (dict, Mapping)):
        return value
    value_type = type(value)
    if dataclasses.is_dataclass(value_type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value_type)}
    if hasattr(value_type, "model_dump") and hasattr(value_type, "model_fields"):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value_type, "_fields"):
        return dict(zip(value_type._fields, value, strict=True))
    return None


def get_path(value: Any, path: str) -> Any:
    """The value at a dotted path such as `payment.amount`, or `None` if it is missing."""
    for key in path.split("."):
        fields = fields_of(value)
        value = getattr(value, key, None) if fields is None else fields.get(key)
    return value


def with_field(value: Any, key: str, new_value: object) -> Any:
    """A copy of an object that `fields_of` can read, with one field replaced."""
    if isinstance(value, Mapping):
        return {**value, key: new_value}
    if isinstance(value, tuple):
        return value._replace(**{key: new_value})  # type: ignore[attr-defined]
    if hasattr(value, "model_copy"):
        return value.model_copy(update={key: new_value})
    clone = copy.copy(value)
    object.__setattr__(clone, key, new_value)  # This also works on a frozen dataclass.
    return clone


def copy_containers(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Copies a mapping and the dicts and lists inside it, so that changing the copy leaves the original as it was.

    Other objects are shared, because they may be handles that cannot be copied. The copy is made without recursion,
    and each container is copied once, so deep nesting and cycles are safe.
    """
    root = dict(fields)
    copies_by_original_id: dict[int, Any] = {}
    unvisited: list[Any] = [root]
    while unvisited:
        container = unvisited.pop()
        keys = container if type(container) is dict else range(len(container))
        for key in keys:
            child = container[key]
            if type(child) not in (dict, list):
                continue
            if id(child) not in copies_by_original_id:
                child_copy = child.copy()
                copies_by_original_id[id(child)] = child_copy
                unvisited.append(child_copy)
            container[key] = copies_by_original_id[id(child)]
    return root
