"""Under replay, keeps whatever a graph would save in memory, for the length of one rollout."""

from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.cache.base import BaseCache
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore, GetOp, Op, PutOp, Result
from langgraph.store.memory import InMemoryStore

from untaken._replay import REPLAYING
from untaken._replay.deserialization import deserialize

from .._conversation_state import shared_in_rollout, take_initial_state
from .._intercept import intercept, true_if_replaying
from ._stored_replies import restore_messages

STATE_KEY = "checkpoint"


class _RolloutSaver(InMemorySaver):
    """The saver of one rollout. It has its own class so that the app's `InMemorySaver` is never mistaken for it."""


class _OverlayStore(BaseStore):
    """Keeps a rollout's writes in memory, and reads the rest from the app's store. A search ignores those writes."""

    def __init__(self, real: BaseStore) -> None:
        self._app_store = real
        self._rollout_store = InMemoryStore()
        self._written: set[tuple[tuple[str, ...], str]] = set()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._store_for(op).batch([op])[0] for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return [(await self._store_for(op).abatch([op]))[0] for op in ops]

    def _store_for(self, op: Op) -> BaseStore:
        if isinstance(op, PutOp):
            self._written.add((op.namespace, op.key))
        is_own = isinstance(op, PutOp | GetOp) and (op.namespace, op.key) in self._written
        return self._rollout_store if is_own else self._app_store


def install() -> None:
    # These apply outside a run too, because the app's own `get_state` and `update_state` resolve the checkpointer.
    intercept(Pregel, "_resolve_checkpointer", true_if_replaying, _resolve)
    intercept(Pregel, "_defaults", true_if_replaying, _defaults)


def _resolve(
    _: object, resolve: Callable[..., Any], graph: Pregel[Any, Any, Any, Any], *args: Any, **kwargs: Any
) -> Any:
    checkpointer = resolve(graph, *args, **kwargs)
    return saver_for(checkpointer) if isinstance(checkpointer, BaseCheckpointSaver) else checkpointer


def _defaults(_: object, defaults: Callable[..., tuple[Any, ...]], *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    settings = defaults(*args, **kwargs)
    return tuple(_isolate_from_app(setting) for setting in settings)


def _isolate_from_app(setting: object) -> object:
    if isinstance(setting, BaseStore) and not isinstance(setting, _OverlayStore):
        return shared_in_rollout(("store", type(setting)), lambda: _OverlayStore(setting))
    # A node that is answered from a cache would skip its steps.
    return None if isinstance(setting, BaseCache) else setting


def saver_for(real: BaseCheckpointSaver[Any]) -> BaseCheckpointSaver[Any]:
    """Under replay, the rollout's saver. It is found by type, because an app may create a saver for each turn."""
    if not REPLAYING or isinstance(real, _RolloutSaver):
        return real
    return shared_in_rollout((STATE_KEY, type(real)), lambda: _RolloutSaver(serde=real.serde))


def restore(graph: Pregel[Any, Any, Any, Any], saver: BaseCheckpointSaver[Any], thread: RunnableConfig) -> None:
    """Gives the thread the state that the recorded run began with."""
    state = take_initial_state(STATE_KEY)
    if not state:
        return
    values = {}
    for name, value in state.items():
        if name in graph.channels:
            values[name] = _restore_channel_value(graph.channels[name], value)
    checkpoint = empty_checkpoint()
    checkpoint["channel_values"] = values
    checkpoint["channel_versions"] = {name: saver.get_next_version(None, None) for name in values}
    saver.put(thread, checkpoint, {"source": "update", "step": 0, "parents": {}}, checkpoint["channel_versions"])


def _restore_channel_value(channel: Any, value: Any) -> Any:
    with_messages = restore_messages(value)
    has_messages = with_messages != value
    if has_messages:
        return with_messages
    return deserialize(value, channel.ValueType)
