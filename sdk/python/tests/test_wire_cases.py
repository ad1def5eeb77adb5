import pytest

import cases
import driver
import untaken
from backends import Backend


@pytest.fixture(scope="module")
def tap(server):
    with Backend(relay_to=server.url) as tap:
        untaken.init(endpoint=tap.url, payloads="always")
        yield tap
        untaken.flush()
        untaken.init()


@cases.each("wire.json", "cases")
def test_wire(server, tap, case):
    tap.accepted.clear()
    run = driver.play(case)
    for expected in case["expect"]:
        assert server.rows(expected["sql"].replace("$run", run)) == expected["rows"], expected["sql"]
    spans, payloads = b"".join(tap.bodies("/v1/traces")), b"".join(tap.bodies("/v1/logs"))
    for secret in case["secrets"]:
        assert secret.encode() in payloads
        assert secret.encode() not in spans
