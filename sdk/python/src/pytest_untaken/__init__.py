"""The pytest plugin: each regression case is a test. See docs/testing.md.

pytest loads this plugin for every project in the environment. It therefore lives outside the `untaken` package, and
imports its other modules only for a project that has configured it.
"""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("untaken_command", "the program that plays your agent: python -m untaken app:handle", type="args")
    parser.addini("untaken_cases", "the folder of regression cases (default: cases)")
    parser.addini("untaken_allow_host", "hosts that the agent may reach outside a live step: HOST[:PORT]", type="args")
    parser.addini("untaken_allow_write", "files and folders that the agent may really change", type="args")
    parser.addini("untaken_no_sandbox", "play the agent with no sandbox", type="bool", default=False)
    group = parser.getgroup("untaken", "Untaken's regression cases")
    group.addoption("--untaken-record", action="store_true", help="call the live model where a prompt has changed")
    group.addoption("--untaken-samples", type=int, metavar="N", help="live samples of each changed case (default: 10)")
    group.addoption("--untaken-accept", action="store_true", help="first accept each case's pending baseline")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("untaken_samples") is not None and not config.getoption("untaken_record"):
        raise pytest.UsageError("--untaken-samples needs --untaken-record")
    if config.getini("untaken_command") or config.getini("untaken_cases"):
        from pytest_untaken._collection import CaseCollector

        config.pluginmanager.register(CaseCollector(config))
    elif config.getoption("untaken_record") or config.getoption("untaken_accept"):
        raise pytest.UsageError("there are no regression cases to change: set the ini option untaken_command")
