"""The session that stands in for the app's under replay."""

from agents import SessionSettings, TResponseInputItem

from .._conversation_state import shared_in_rollout, take_initial_state

STATE_KEY = "history"  # Not `session`, because a fixture redacts everything under a key with that name.


class MemorySession:
    def __init__(self, session_id: str, settings: SessionSettings | None) -> None:
        self.session_id = session_id
        self.session_settings = settings
        self._items: list[TResponseInputItem] = take_initial_state(STATE_KEY) or []

    @classmethod
    def named(cls, session_id: str, settings: SessionSettings | None = None) -> "MemorySession":
        return shared_in_rollout((STATE_KEY, session_id), lambda: cls(session_id, settings))

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        start = 0 if limit is None else max(len(self._items) - limit, 0)
        return self._items[start:]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        self._items += items

    async def pop_item(self) -> TResponseInputItem | None:
        return self._items.pop() if self._items else None

    async def clear_session(self) -> None:
        self._items.clear()
