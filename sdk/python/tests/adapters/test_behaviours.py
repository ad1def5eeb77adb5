"""What every adapter does, on each framework and in each way of running it."""

import json
from collections.abc import Callable
from typing import Any

import pytest

import untaken

from .apps import APPS
from .frameworks.app import APPROVER, INSTRUCTIONS, MODEL, TICKET, App, Mode
from .provider import INPUT_TOKENS, OUTPUT_TOKENS, Provider, ScriptedCall, schemas
from .record import RecordedRun
from .shop import CHARGE, REFUND, Shop, options, refund, script, search

Make = Callable[..., App]


def on(apps: list[tuple[type[App], Mode]]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("make", apps, indirect=True, ids=[f"{kind.__name__}-{mode}" for kind, mode in apps])


in_every_mode = on(APPS)
on_every_framework = on(list(dict(reversed(APPS)).items()))


@pytest.fixture
def make(request: pytest.FixtureRequest, shop: Shop) -> Make:
    kind, mode = request.param
    return lambda functions=None, bare=False, **more: kind(
        mode, functions or shop.tools, None if bare else options(**more)
    )


@in_every_mode
def test_a_run_has_its_decisions_actions_and_tokens(
    make: Make, provider: Provider, record: RecordedRun, shop: Shop
) -> None:
    provider.play(*script(40))
    app = make()

    assert app.start() == "Done."

    assert app.rebuilt_call(record.replies()[0]) == {"reason": search().reason, **search().arguments}
    assert shop.calls == [("search_billing", "ORD-20931", 5), ("issue_refund", CHARGE, 40)]
    assert record.rows(
        "runs", "workflow, session, principal, status, model, prompt_version, input_tokens, output_tokens"
    ) == [("support", "ticket-7", "user:5521", "success", MODEL, "p1", 3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS)]
    assert record.actions("name, site, plan_position, effect, policy_outcome, status, mutation_id, rationale") == [
        ("search_billing", "support/search_billing#1", "1/2", "read", "allow", "success", None, search().reason),
        ("issue_refund", "support/issue_refund#1", "2/2", "irreversible", "allow", "success", REFUND, refund(0).reason),
    ]
    assert record.rows("decisions", "name, iteration, evidence, policy_version, actions", order="iteration") == [
        ("choose_tool", iteration, "recorded", "v1", actions) for iteration, actions in [(1, 1), (2, 1), (3, 0)]
    ]
    assert record.candidates(iteration=2) == {
        "query_warehouse": "too_slow",
        "search_billing": "not_chosen",
        "issue_refund": None,
        "close_ticket": "not_chosen",
    }
    state = record.state(iteration=2)
    assert all(text in state for text in (INSTRUCTIONS, TICKET, CHARGE))
    assert record.rows("gaps", "kind") == []


@on_every_framework
def test_a_closed_tool_is_not_offered_and_a_call_to_it_is_denied(
    make: Make, provider: Provider, record: RecordedRun, shop: Shop
) -> None:
    provider.play(ScriptedCall("query_warehouse", {"sql": "SELECT 1"}), "Done.")

    assert make().start() == "Done."

    assert list(schemas(provider.requests[0])) == ["search_billing", "issue_refund", "close_ticket"]
    assert shop.calls == []
    assert record.actions("name, policy_outcome, status") == [("query_warehouse", "deny", "skipped")]


@on_every_framework
def test_no_tool_may_be_left(make: Make, provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play("Done.")

    assert make(shop.tools[:1]).start() == "Done."

    assert record.candidates(iteration=1) == {"query_warehouse": "too_slow"}


@on_every_framework
def test_parallel_calls_are_transformed_denied_and_allowed(
    make: Make, provider: Provider, record: RecordedRun, shop: Shop
) -> None:
    provider.play(
        [search(500), refund(-5), ScriptedCall("close_ticket", {"reason": "solved"}, "Nothing is left")], "Done."
    )

    assert make().start() == "Done."

    assert sorted(shop.calls) == [("close_ticket", "solved"), ("search_billing", "ORD-20931", 10)]
    assert "absurd" in json.dumps(provider.requests[1])
    assert record.rows("actions", "name, policy_outcome, status, error_class, rationale", order="name") == [
        ("close_ticket", "allow", "success", None, "Nothing is left"),
        ("issue_refund", "deny", "skipped", "policy", refund(0).reason),
        ("search_billing", "transform", "success", None, search().reason),
    ]


@pytest.mark.parametrize("granted", [True, False])
@in_every_mode
def test_a_run_waits_for_an_approval(
    make: Make, provider: Provider, record: RecordedRun, shop: Shop, granted: bool
) -> None:
    provider.play([search(), refund(149)], "Done.")
    app = make()

    assert app.start() is None
    assert (shop.refunds, record.rows("runs", "status")) == ([], [("awaiting_approval",)])
    assert app.resume(granted) == "Done."

    answer = "granted" if granted else "refused"
    assert shop.refunds == [149] * granted
    assert [call[0] for call in shop.calls].count("search_billing") == 1
    assert record.rows("runs", "status, input_tokens") == [("success", 2 * INPUT_TOKENS)]
    assert record.rows("approvals", "status, approver") == [(answer, APPROVER)]
    assert record.rows("actions", "name, status, approval_status, plan_position, rationale", order="name") == [
        ("issue_refund", "success" if granted else "skipped", answer, "2/2", refund(0).reason),
        ("search_billing", "success", None, "1/2", search().reason),
    ]
    assert record.rows("decisions", "iteration, actions", order="iteration") == [(1, 2), (2, 0)]


@on_every_framework
def test_a_grant_covers_one_call(make: Make, provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(refund(149), refund(149), "Done.")
    app = make()

    assert (app.start(), app.resume(True), app.resume(False)) == (None, None, "Done.")

    assert shop.refunds == [149]
    assert record.actions("site, approval_status") == [
        ("support/issue_refund#1", "granted"),
        ("support/issue_refund#2", "refused"),
    ]


@on_every_framework
def test_the_app_checks_and_is_asked(make: Make, provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(refund(40), refund(41), "Done.")
    checked = []

    def check(tool: str, arguments: Any) -> untaken.Verdict:
        checked.append((tool, dict(arguments)))
        return untaken.Verdict("approve")

    def ask(request: untaken.ApprovalRequest) -> untaken.Answer:
        return untaken.Answer(granted=request.arguments["amount"] == 41, approver=APPROVER)

    assert make(check=check, ask=ask).start() == "Done."

    assert checked == [("issue_refund", {"charge_id": CHARGE, "amount": amount}) for amount in (40, 41)]
    assert shop.refunds == [41]
    assert record.actions("policy_outcome, approval_status, approver") == [
        ("approve", "refused", APPROVER),
        ("approve", "granted", APPROVER),
    ]


@in_every_mode
def test_observing_changes_nothing(make: Make, provider: Provider, record: RecordedRun, shop: Shop) -> None:
    turns = [ScriptedCall("query_warehouse", {"sql": "SELECT 1"}), search(500), refund(-5), refund(149), "Done."]
    seen = []
    for app in (make(bare=True), make(observe_only=True)):
        provider.play(*turns)
        seen.append((app.start(), provider.bodies, shop.calls))
        shop.calls = []

    assert seen[0] == seen[1]
    assert record.actions("policy_outcome, policy_mode, status") == [
        (outcome, "observe", "success") for outcome in ("deny", "transform", "deny", "approve")
    ]
    assert record.candidates(iteration=1)["query_warehouse"] == "too_slow"


@on_every_framework
def test_no_reason_need_be_asked(make: Make, provider: Provider, record: RecordedRun) -> None:
    provider.play(search(), "Done.")

    make(reason=False).start()

    assert list(schemas(provider.requests[0])["search_billing"]["properties"]) == ["order_id", "limit"]
    assert record.actions("rationale") == [(None,)]


@on_every_framework
def test_a_tools_exception_is_the_frameworks_to_handle(
    make: Make, provider: Provider, record: RecordedRun, shop: Shop
) -> None:
    shop.failure = TimeoutError("billing is down")
    endings: list[object] = []
    for app in (make(bare=True), make()):
        provider.play(search(), "Done.")
        try:
            endings.append(app.start())
        except TimeoutError as error:
            endings.append(error)

    assert endings[0] == endings[1]
    assert record.actions("status, error_class") == [("failed", "transient")]
    assert record.rows("runs", "status") == [("success" if endings[0] == "Done." else "failed",)]


@in_every_mode
def test_a_failed_request_fails_the_run(make: Make, provider: Provider, record: RecordedRun) -> None:
    provider.play(400)

    with pytest.raises(Exception, match="refused by the script"):
        make().start()

    assert record.rows("runs", "status") == [("failed",)]


@on_every_framework
def test_a_declared_tool_is_one_action(make: Make, provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(refund(149), "Done.")
    declared = untaken.tool(effect="irreversible", mutation_id="refund_id")(shop.tools[2])
    app = make([declared], tools={})

    assert (app.start(), app.resume(True)) == (None, "Done.")

    assert shop.refunds == [149]
    assert record.actions("name, effect, mutation_id") == [("issue_refund", "irreversible", REFUND)]


@on_every_framework
def test_it_nests_in_a_workflow(make: Make, provider: Provider, record: RecordedRun) -> None:
    provider.play(*script(40))

    with untaken.workflow("desk"):
        make().start()

    assert record.rows("runs", "workflow") == [("desk",)]
    assert record.actions("site")[-1] == ("desk/support#1/issue_refund#1",)
