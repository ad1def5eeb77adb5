"""The pytest plugin: each regression case is a test. See docs/testing.md.

pytest loads this in every project of the environment, so it lives outside `untaken` and imports nothing of its own
until a project asks for it.
"""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("untaken_command", "the program that plays your agent: python -m untaken app:handle", type="args")
    parser.addini("untaken_cases", "the folder of regression cases (default: cases)")
    group = parser.getgroup("untaken", "Untaken's regression cases")
    group.addoption("--untaken-record", action="store_true", help="call the live model where a prompt has changed")
    group.addoption("--untaken-accept", action="store_true", help="first accept each case's pending baseline")


def pytest_configure(config: pytest.Config) -> None:
    if config.getini("untaken_command") or config.getini("untaken_cases"):
        from pytest_untaken._collection import Collection

        config.pluginmanager.register(Collection(config))
    elif config.getoption("untaken_record") or config.getoption("untaken_accept"):
        raise pytest.UsageError("there are no regression cases to change: set the ini option untaken_command")
