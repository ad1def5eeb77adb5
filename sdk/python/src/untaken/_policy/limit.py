"""One limit on one field, such as `amount` at most 100. Both constraints and checks are built on it."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, get_args

from untaken._policy.numbers import to_exact_number
from untaken._policy.table import Table, quote_words
from untaken._shapes import LIST_TYPES, fields_of, is_number, unwrap_value, with_field

Operator = Literal["max", "min", "equals", "one_of", "none_of"]
OPERATORS: tuple[Operator, ...] = get_args(Operator)


class CannotTransform(Exception):
    """A transform's path runs through a value that has no fields, or through a set that cannot hold the new value."""


@dataclass(frozen=True)
class Limit:
    field: str
    """A dotted path. Where the path reaches a list, the limit applies to each item."""
    operator: Operator
    bound: Any

    @classmethod
    def from_table(cls, table: Table) -> "Limit":
        field = table.get_text("field")
        if "" in field.split("."):
            raise table.error("`field` must be a dotted path, such as `payment.amount`", "field")

        operators = [operator for operator in OPERATORS if operator in table.entries]
        if len(operators) != 1:
            raise table.error(f"a rule has exactly one of {quote_words(OPERATORS)}")
        operator = operators[0]

        bound = table.entries[operator]
        if operator in ("max", "min"):
            is_valid = is_number(bound) and _is_scalar(bound)
            expected = "a finite number"
        elif operator == "equals":
            is_valid = _is_scalar(bound)
            expected = "text, a number or a boolean"
        else:
            is_valid = isinstance(bound, list) and all(_is_scalar(item) for item in bound)
            expected = "a list of texts, numbers or booleans"
        if not is_valid:
            raise table.error(f"`{operator}` must be {expected}", operator)
        return cls(field, operator, bound)

    @cached_property
    def _path(self) -> list[str]:
        return self.field.split(".")

    def violations(self, subject: object) -> Iterator[Any]:
        """Yields each value of the field that is outside the limit. A missing field has the value `None`."""
        return (value for value in _values_at(subject, self._path) if not self._allows(value))

    def replace_violations(self, subject: object, replacement: object) -> Any:
        """Returns a copy of the subject with each value outside the limit replaced, or raises `CannotTransform`."""
        return self._replace_at(subject, self._path, replacement)

    def describe_violation(self, actual: object) -> dict[str, Any]:
        return {"field": self.field, self.operator: self.bound, "actual": actual}

    def _allows(self, value: Any) -> bool:
        if self.operator == "equals":
            return _equals(value, self.bound)
        if self.operator in ("one_of", "none_of"):
            is_listed = any(_equals(value, item) for item in self.bound)
            return is_listed if self.operator == "one_of" else not is_listed

        number = to_exact_number(value)
        if number is None:
            return False
        bound = to_exact_number(self.bound)
        return bool(number <= bound if self.operator == "max" else number >= bound)

    def _replace_at(self, original: Any, path: Sequence[str], replacement: object) -> Any:
        value = unwrap_value(original)
        fields = fields_of(value)
        if fields is None and isinstance(value, LIST_TYPES):
            items = [self._replace_at(item, path, replacement) for item in value]
            return _rebuild_collection(value, items)
        if all(self._allows(leaf) for leaf in _values_at(value, path)):
            return original
        if not path:
            return _match_number_type(replacement, value)

        if value is None:
            # A missing object is created, so that the field can be set in it.
            value = {}
            fields = {}
        if fields is None:
            raise CannotTransform
        new_child = self._replace_at(fields.get(path[0]), path[1:], replacement)
        return with_field(value, path[0], new_child)


def _values_at(value: Any, path: Sequence[str]) -> Iterator[Any]:
    """Yields the values at the path, one for each item of any list on the way, and `None` where the path is missing."""
    if value is None or type(value) in (int, float, str, bool):
        yield None if path else value
        return
    value = unwrap_value(value)
    fields = fields_of(value)
    if fields is None and isinstance(value, LIST_TYPES):
        for item in value:
            yield from _values_at(item, path)
    elif not path:
        yield value
    else:
        child = None if fields is None else fields.get(path[0])
        yield from _values_at(child, path[1:])


def _rebuild_collection(original: object, items: list[Any]) -> Any:
    """Puts the items in a collection of the original's type. A `range` becomes a list."""
    if isinstance(original, deque):
        return deque(items, original.maxlen)
    if not isinstance(original, (tuple, set, frozenset)):
        return items
    try:
        return type(original)(items)
    except TypeError as error:
        raise CannotTransform from error


def _equals(value: Any, bound: Any) -> bool:
    if is_number(bound):
        return bool(to_exact_number(value) == to_exact_number(bound))
    return isinstance(value, type(bound)) and bool(value == bound)


def _match_number_type(replacement: Any, replaced_value: object) -> Any:
    """Converts a numeric replacement to `Decimal` if the value that it replaces is one."""
    if isinstance(replaced_value, Decimal) and isinstance(replacement, (int, float)) and is_number(replacement):
        return Decimal(repr(replacement))
    return replacement


def _is_scalar(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, (str, int, Decimal))
