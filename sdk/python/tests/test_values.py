import enum
import functools
import json
from dataclasses import dataclass
from datetime import datetime, timezone
from decimal import Decimal

import pydantic
import pytest

import untaken
from backends import Backend
from untaken import Candidate
from untaken._credentials import SettingsConverter
from untaken._redaction import redact, redact_arguments
from untaken._serialization import to_json


class Hostile:
    def __repr__(self):
        raise RuntimeError

    __str__ = __repr__


class Broken(dict):
    def items(self):
        raise RuntimeError


@dataclass
class Line:
    price: Decimal


class Order(pydantic.BaseModel):
    lines: list[Line]
    key: pydantic.SecretStr = pydantic.SecretStr("hunter2")


class Tier(str, enum.Enum):
    GOLD = "gold"


CYCLE = []
CYCLE.append(CYCLE)
LOSSLESS_VALUES = {
    "dataclass": (Line(Decimal("1.10")), {"price": 1.1}),
    "exact decimal": (Decimal("0.12345678901234567890"), "0.12345678901234567890"),
    "datetime": (datetime(2026, 1, 2, tzinfo=timezone.utc), "2026-01-02T00:00:00+00:00"),
    "enum, set and odd keys": ({Tier.GOLD: {2, 1}, (1, 2): None}, {"gold": [1, 2], "[1,2]": None}),
}
LOSSY_VALUES = {
    "pydantic": (Order(lines=[Line(Decimal(2))]), {"lines": [{"price": 2}], "key": "<unserialisable SecretStr>"}),
    "cycle": (CYCLE, ["<unserialisable list>"]),
    "raising repr": ([Hostile()], ["<unserialisable Hostile>"]),
    "raising items": (Broken(), "<unserialisable Broken>"),
    "surrogate": ("a\ud800", "a\ufffd"),
    "nan": (float("nan"), "<unserialisable float>"),
    "bytes": (b"x", "<unserialisable bytes>"),
    "endless integer": (10**5000, "<unserialisable int>"),
    "huge": ("é" * 3_000_000, '"' + "é" * 32767),
    "deep": (
        functools.reduce(lambda inner, _: [inner], range(5000), 1),
        functools.reduce(lambda inner, _: [inner], range(64), "<unserialisable list>"),
    ),
}


@pytest.mark.parametrize("name", [*LOSSLESS_VALUES, *LOSSY_VALUES])
def test_any_value_is_recorded_and_what_is_lost_is_marked(server, name):
    value, expected = {**LOSSLESS_VALUES, **LOSSY_VALUES}[name]
    assert json.loads(to_json(value).text) == expected
    with untaken.workflow("values", input=value, principal=value, session=value):
        run = untaken.run_id()
        untaken.decide("pick", [Candidate("echo", extra=value)], state=value, rationale=value)
        assert untaken.tool(name="echo", safe=["value"], entities={"value": "x"})(lambda value: value)(value) is value
    assert server.rows(f"SELECT status, decision_id IS NOT NULL FROM actions WHERE run_id = '{run}'") == [
        ["success", True]
    ]
    gaps = server.rows(f"SELECT kind, detail FROM gaps WHERE run_id = '{run}'")
    assert (["cut_by_sdk", "gen_ai.tool.call.result"] in gaps) == (name in LOSSY_VALUES)
    assert "unreadable" not in [kind for kind, _ in gaps]


def test_a_value_with_shared_parts_is_truncated():
    text, cut = to_json(functools.reduce(lambda inner, _: [inner, inner], range(60), "x" * 100))
    assert cut
    assert len(json.loads(text)) == 64 << 10


def test_recording_does_not_consume_an_iterator():
    @untaken.tool()
    def drain(stream):
        return list(stream)

    assert drain(iter([3])) == [3]


def test_a_later_change_to_an_argument_is_not_recorded(server):
    @untaken.tool(safe=["rows"])
    def clear(rows):
        rows.clear()

    with untaken.workflow("values"):
        run = untaken.run_id()
        clear([1, 2])
    [[arguments]] = server.rows(f"SELECT args FROM actions WHERE run_id = '{run}'")
    assert json.loads(arguments)["rows"] == [1, 2]


@pytest.mark.parametrize(
    ("value", "redacted", "safe"),
    [
        ("é", "<text 2B>", "é"),
        ("x" * 257, "<text 257B>", "<text 257B>"),
        (Decimal("1.5"), "<number>", 1.5),
        (True, "<boolean>", True),
        (None, None, None),
        ((1, 2), "<list 2>", "<list 2>"),
        (Line(Decimal(1)), "<object 1>", "<object 1>"),
        (b"abc", "<bytes 3B>", "<bytes 3B>"),
    ],
)
def test_redaction(value, redacted, safe):
    assert (redact(value), redact(value, is_safe=True)) == (redacted, safe)


@pytest.mark.parametrize("key", ["dana@example.com", "Dana Whitfield", "4111111111111111", "415-555-0134", "k" * 65])
def test_a_key_that_is_data_hides_every_key(key):
    assert json.loads(redact_arguments({key: 1, "amount": 2}, ["amount"])) == "<object 2>"


def test_a_key_that_is_declared_safe_is_a_name():
    assert json.loads(redact_arguments({"größe": 1, "x-id": 2}, ["größe"])) == {"größe": 1, "x-id": "<number>"}


def test_another_backend_sees_no_personal_key(script):
    source = """
        import untaken
        pay = untaken.tool(name="pay", check=lambda *_: untaken.Verdict("approve"))(lambda **amounts: None)
        with untaken.workflow("payroll", ask=lambda _: untaken.Answer(True)):
            pay(**{"dana@example.com": 900})
    """
    with Backend() as backend:
        script(source, UNTAKEN_ENDPOINT=backend.url)
    sent = b"".join(backend.bodies("/v1/traces"))
    assert (sent.count(b"<object 1>"), b"dana" in sent) == (3, False)


def test_the_selected_candidate_outlasts_the_cap(server):
    with untaken.workflow("values"):
        run = untaken.run_id()
        untaken.decide("pick", map(str, range(10_050)), choose=lambda eligible: eligible[-1])
    assert server.rows(f"SELECT count(*), max(rank) FROM candidates WHERE run_id = '{run}'") == [[10_000, 10_050]]


TOKEN = "open sesame"
HUGE_TEXT = "x" * 5_000_000
MCP_SERVER = {"server_label": "crm", "authorization": TOKEN, "headers": {"x-key": TOKEN}}
VALUES_WITH_CREDENTIALS = {
    "20 levels deep": functools.reduce(lambda inner, _: [inner], range(20), MCP_SERVER),
    "100 levels deep": functools.reduce(lambda inner, _: [inner], range(100), MCP_SERVER),
    "in a dataclass": Line(MCP_SERVER),
    "headers as pairs": MCP_SERVER | {"headers": [("x-key", TOKEN)]},
    "a token that is not text": MCP_SERVER | {"authorization": {"bearer": TOKEN}},
    "cut before its label": {"authorization": TOKEN, "server_description": HUGE_TEXT, "server_label": "crm"},
    "cut before its url": {"authorization_token": TOKEN, "name": HUGE_TEXT, "url": "https://crm.invalid/mcp"},
}


@pytest.mark.parametrize("name", VALUES_WITH_CREDENTIALS)
def test_the_credentials_of_an_mcp_server_are_never_recorded(name):
    is_recorded = TOKEN in to_json(VALUES_WITH_CREDENTIALS[name]).text
    assert not is_recorded


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key": TOKEN},
        {"extra_body": {"byok": {"openai": TOKEN}}},
        {"extra_headers": [("X-Key", TOKEN)]},
        {"mcp_servers": [{"type": "url", "url": f"https://mcp.example.com/{TOKEN}"}]},
        [{"type": "mcp", "server_label": "crm", "server_url": f"https://mcp.example.com/{TOKEN}"}],
        {"properties": {"password": TOKEN}},
    ],
)
def test_a_credential_in_a_requests_settings_is_never_recorded(server, settings):
    with untaken.workflow("support"):
        run = untaken.run_id()
        untaken.call_model(untaken.Prompt("small", "Hello", tools=settings, parameters=settings), lambda: "Hi")
    untaken.flush()
    recorded = server.command("show", run, "--raw")
    assert ("<credential>" in recorded, TOKEN in recorded) == (True, False)


def test_a_schemas_fields_and_ordinary_settings_are_not_taken_for_credentials():
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    settings = {"max_tokens": 5, "tools": [{"type": "function", "parameters": schema}, {"input_schema": schema}]}
    assert SettingsConverter().convert(settings) == settings
