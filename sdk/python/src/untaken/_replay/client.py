"""The process's client of the replay engine, which tracks the rollout that is being played."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from untaken._delivery.export_queue import ExportItem
from untaken._policy.rules import Policy
from untaken._process import process
from untaken._replay import REPLAYING, Stop
from untaken._replay.connection import Connection
from untaken._replay.export import export_messages
from untaken._run_context import current_run_context
from untaken._serialization import Json

_ROLLOUT_IS_OVER = "its rollout is over"


@dataclass(eq=False)
class RolloutTurn:
    """One turn of one rollout. A rollout of a conversation has several turns, and any other rollout has one."""

    workflow: str
    input: Any
    state: Any
    """The state that the recorded run took over from earlier turns of its conversation."""
    user_texts: list[str]
    """What the user said. It is the only input of a run that was recorded by stock instrumentation."""
    session: str | None
    policy: Policy | None
    """A policy that replaces all of the app's."""
    memory: dict[object, Any]
    """Where adapters keep checkpoints and sessions. The turns of one rollout share it."""
    wants_export: bool
    items_to_export: list[ExportItem] = field(default_factory=list)
    trace_ids: set[int] = field(default_factory=set)
    """The runs that are known to belong to this turn."""
    status: str | None = None
    stop_reason: str | None = None
    """Set once the turn has been stopped or has ended."""

    @classmethod
    def from_start_message(cls, message: Json, previous_memory: dict[object, Any]) -> "RolloutTurn":
        user_texts = []
        for user_message in message.get("messages") or ():
            for part in user_message["parts"]:
                if part["type"] == "text":
                    user_texts.append(part["content"])
        policy_text = message.get("policy")
        return cls(
            workflow=message["workflow"],
            input=message.get("input"),
            state=message.get("state"),
            user_texts=user_texts,
            session=message.get("session"),
            policy=None if policy_text is None else Policy.parse(policy_text),
            memory=previous_memory if message["turn"] > 1 else {},
            wants_export=bool(message.get("export")),
        )

    @property
    def has_only_user_text(self) -> bool:
        """True if no input was recorded, so that the user's last message must serve as the input."""
        return self.input is None and bool(self.user_texts)


class EngineAnswer(NamedTuple):
    turn: RolloutTurn
    """The turn in which the question was asked, which `tell` needs."""
    message: Json


class ReplayClient:
    """Asks the engine one question at a time.

    The runner is the one process that starts rollouts. Its children have clients too, which connect on first use.
    """

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._finished_trace_ids: set[int] = set()
        self.reset()

    def reset(self) -> None:
        """Forgets the connection and the turn. A forked child is not the runner, and needs its own connection."""
        if self._connection is not None:
            self._connection.close()
        self._lock = threading.RLock()
        self._connection = None
        self._turn: RolloutTurn | None = None
        self.is_runner = False
        self._is_in_entry_point = False
        # A child may start a span before it knows whether the engine wants spans.
        process.set_replay_sink(self._collect_for_export)

    def current_turn(self) -> RolloutTurn:
        """The turn that the calling code belongs to. Raises `Stop` if that turn was stopped or is over."""
        run_context = current_run_context()
        trace_id = run_context.agent.run.trace_id if run_context else None
        with self._lock:
            turn = self._turn_for_run(trace_id)
            if turn.stop_reason is not None:
                raise Stop(turn.stop_reason)
            return turn

    @property
    def has_stopped(self) -> bool:
        return self._turn is not None and self._turn.stop_reason is not None

    def ask(self, site: str, question: Json) -> EngineAnswer:
        """Raises `Stop` if the answer is to stop."""
        with self._lock:
            turn = self.current_turn()
            if self._connection is None or self._is_runner_between_turns():
                raise Stop(f"{site} was reached outside any rollout")
            self._connection.send({"type": "ask", "site": site, **question})
            answer = self._connection.receive()
            if answer["do"] == "stop":
                turn.stop_reason = f"the replay engine stopped the rollout at {site}"
                raise Stop(turn.stop_reason)
            return EngineAnswer(turn, answer)

    def tell(self, turn: RolloutTurn, site: str, fields: Json) -> None:
        """Reports the outcome of a live or simulated step, unless its turn has stopped in the meantime."""
        with self._lock:
            if turn is self._turn and turn.stop_reason is None and self._connection is not None:
                self._connection.send({"type": "tell", "site": site, **fields})

    def stop_as_unsupported(self, site: str | None, why: str) -> NoReturn:
        with self._lock:
            self.current_turn().stop_reason = why
            if self._connection is not None:
                self._connection.send({"type": "unsupported", "site": site, "why": why})
        raise Stop(why)

    def record_run_status(self, trace_id: int, status: str, *, is_workflow: bool) -> None:
        """Sets the turn's status. A step outside any workflow has its own run, which never replaces a status."""
        with self._lock:
            turn = self._turn
            if turn is None or trace_id in self._finished_trace_ids:
                return
            if is_workflow or turn.status is None:
                turn.trace_ids.add(trace_id)
                turn.status = status

    def begin_turn(self) -> RolloutTurn | None:
        """Begins the runner's next turn. Returns `None` if the engine has no more."""
        with self._lock:
            try:
                turn = self._turn or self._connect()
            except Stop:
                return None
            self._is_in_entry_point = True
            process.set_replay_sink(self._collect_for_export if turn.wants_export else None)
            return turn

    def end_turn(self, turn: RolloutTurn, error: Json | None) -> None:
        """Reports how the turn ended, and waits for the next one. Raises `Stop` if the engine has no more."""
        # The lock is held until the next turn arrives, so that no leftover thread can send a message in between.
        with self._lock:
            self._is_in_entry_point = False
            self._finished_trace_ids |= turn.trace_ids
            turn.stop_reason = _ROLLOUT_IS_OVER
            assert self._connection is not None
            self._send_exports(turn)
            self._connection.send({"type": "end", "status": turn.status, "error": error})
            self._turn = RolloutTurn.from_start_message(self._connection.receive(), turn.memory)

    def _is_runner_between_turns(self) -> bool:
        """True in the runner while no turn is being played, which includes while it imports the entry point."""
        return self.is_runner and not self._is_in_entry_point

    def _turn_for_run(self, trace_id: int | None) -> RolloutTurn:
        if trace_id in self._finished_trace_ids:
            raise Stop(_ROLLOUT_IS_OVER)
        turn = self._turn
        if turn is None:
            turn = self._connect()
        elif not self.is_runner and trace_id is not None and trace_id not in turn.trace_ids:
            # A pool's worker serves many rollouts, and a run that it has not seen may belong to a later rollout.
            turn = self._connect()
        if trace_id is not None:
            turn.trace_ids.add(trace_id)
        return turn

    def _collect_for_export(self, item: ExportItem) -> None:
        """Collects records even for a stopped turn, because the span of the step that was stopped ends afterwards."""
        with self._lock, suppress(Stop):
            if self._is_runner_between_turns():
                return
            turn = self._turn_for_run(item.run.trace_id)
            if not turn.wants_export:
                return
            turn.items_to_export.append(item)
            if not self.is_runner:
                # A child sends each record at once, because it may be killed or may outlive the rollout.
                self._send_exports(turn)

    def _send_exports(self, turn: RolloutTurn) -> None:
        items = turn.items_to_export
        turn.items_to_export = []
        assert self._connection is not None
        for message in export_messages(items):
            self._connection.send(message)

    def _connect(self) -> RolloutTurn:
        """Opens a new connection, and returns the turn that the engine starts on it."""
        if self._connection is not None:
            self._connection.close()
        self._connection = Connection(is_runner=self.is_runner)
        self._turn = RolloutTurn.from_start_message(self._connection.receive(), previous_memory={})
        return self._turn


replay_client = ReplayClient()
if REPLAYING and hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=replay_client.reset)


def effective_policy(app_policy: Policy | None) -> Policy | None:
    """The app's policy, unless the current rollout replaces it."""
    if not REPLAYING:
        return app_policy
    return replay_client.current_turn().policy or app_policy
