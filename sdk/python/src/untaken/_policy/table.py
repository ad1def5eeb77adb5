"""Reads the tables of a policy file strictly, and reports each problem with its line.

Unknown keys are errors, because a misspelt rule that was ignored would allow the calls that it was meant to stop.
"""

import re
from collections.abc import Iterable
from typing import Any

import tomli

from untaken._errors import PolicyError
from untaken._policy.numbers import parse_float

_KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead from the top of the file to a value, such as `("check", 0, "max")`."""

_BYTE_ORDER_MARK = "\ufeff"


class Table:
    """One TOML table. Each getter raises `PolicyError` if the value is missing or has the wrong form."""

    def __init__(self, entries: dict[str, Any], path: _KeyPath, file_text: str, source: str) -> None:
        self.entries = entries
        self._path = path
        self._file_text = file_text
        self._source = source

    @classmethod
    def parse(cls, text: str, source: str) -> "Table":
        """Returns the file's top-level table. `source` is the file's name in errors."""
        text = text.removeprefix(_BYTE_ORDER_MARK)
        if text.endswith("\r"):
            text += "\n"
        try:
            entries = tomli.loads(text, parse_float=parse_float)
        except tomli.TOMLDecodeError as error:
            raise PolicyError(source, error.lineno, error.msg) from None
        return cls(entries, (), text, source)

    def error(self, problem: str, key: str | None = None) -> PolicyError:
        """Makes an error at the line of `key`, or at the line of the table itself."""
        path = self._path if key is None else (*self._path, key)
        return PolicyError(self._source, _find_line(path, self._file_text), problem)

    def reject_unknown_keys(self, *known_keys: str) -> None:
        for key in self.entries:
            if key not in known_keys:
                raise self.error(f"unknown key `{key}`; the keys here are {quote_words(known_keys)}", key)

    def get_text(self, key: str) -> str:
        value = self._get_required(key)
        if not isinstance(value, str) or not value:
            raise self.error(f"`{key}` must be text in quotes, and not empty", key)
        return value

    def get_one_of(self, key: str, allowed: tuple[str, ...]) -> str:
        value = self.get_text(key)
        if value not in allowed:
            raise self.error(f"`{key}` must be one of {quote_words(allowed)}, not `{value}`", key)
        return value

    def get_name_pattern(self, key: str, default: str | None = None) -> re.Pattern[str]:
        """Reads a name or a list of names, in which `*` is a wildcard, as one pattern that matches any of them."""
        value = self._get_required(key) if default is None else self.entries.get(key, default)
        names = value if isinstance(value, list) else [value]
        if not names or not all(isinstance(name, str) and name for name in names):
            raise self.error(f"`{key}` must be a name or a list of names", key)
        return re.compile("|".join(_wildcard_to_regex(name) for name in names), re.DOTALL)

    def get_tables(self, key: str) -> "list[Table]":
        """Reads an array of tables, which may be missing."""
        array = self.entries.get(key, [])
        if not isinstance(array, list) or not all(isinstance(entries, dict) for entries in array):
            raise self.error(f"write each {key} under `[[{key}]]`", key)
        tables = []
        for index, entries in enumerate(array):
            tables.append(Table(entries, (*self._path, key, index), self._file_text, self._source))
        return tables

    def _get_required(self, key: str) -> Any:
        if key not in self.entries:
            raise self.error(f"`{key}` is missing")
        return self.entries[key]


def quote_words(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _wildcard_to_regex(name: str) -> str:
    return ".*".join(re.escape(literal) for literal in name.split("*"))


def _find_line(path: _KeyPath, file_text: str) -> int:
    """Returns the first line of the statement that defines the path.

    The parser keeps no positions, so this parses ever longer prefixes of the file until the path exists in one.
    """
    lines = file_text.split("\n")
    statement_start = 1
    for line_count in range(1, len(lines) + 1):
        prefix = "\n".join(lines[:line_count]) + "\n"
        try:
            value: Any = tomli.loads(prefix)
            for key in path:
                value = value[key]
        except tomli.TOMLDecodeError:
            continue  # The prefix ends in the middle of a statement.
        except LookupError:
            statement_start = line_count + 1
        else:
            break
    return statement_start
