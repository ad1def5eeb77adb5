"""Compares numbers as they are written. The float 0.1 means one tenth, and not the nearest binary fraction."""

import math
from decimal import Decimal
from numbers import Rational
from typing import Any

from untaken._shapes import is_number


def parse_float(text: str) -> float | Decimal:
    """Parses a number in a policy file as a float, or as a `Decimal` if a float would lose some of its digits."""
    as_float = float(text)
    if not math.isfinite(as_float) or Decimal(repr(as_float)) == Decimal(text):
        return as_float
    return Decimal(text)


def to_exact_number(value: Any) -> Any:
    """Converts a number so that comparisons involve no rounding. Returns `None` for NaN and for a non-number."""
    if not is_number(value):
        return None
    if isinstance(value, (int, Rational)):
        return value
    decimal = value if isinstance(value, Decimal) else Decimal(repr(float(value)))
    return None if decimal.is_nan() else decimal
