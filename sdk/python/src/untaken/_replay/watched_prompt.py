"""An edited prompt that notices whether the app reads what was edited.

The function that is given to `call_model` may take its messages from elsewhere. The model would then get the request
unchanged, and the part that was taken out would seem not to matter.
"""

from dataclasses import dataclass, field
from typing import Any

from untaken._model import Prompt
from untaken._replay.edits import PromptEdits

_EDITABLE_FIELDS = ("instructions", "messages", "tools")


@dataclass(frozen=True)
class WatchedPrompt(Prompt):
    unread_changes: set[str] = field(default_factory=set, kw_only=True, compare=False, repr=False)
    """The fields that an edit has changed, and that the app has not read yet."""

    @classmethod
    def edit(cls, prompt: Prompt, edits: PromptEdits) -> "WatchedPrompt":
        before = {name: getattr(prompt, name) for name in _EDITABLE_FIELDS}
        before = {name: list(value) if isinstance(value, tuple) else value for name, value in before.items()}
        after = edits.apply(before)
        changes = {name: after[name] for name in _EDITABLE_FIELDS if after[name] != before[name]}
        return cls(**{**vars(prompt), **changes}, unread_changes=set(changes))

    def __getattribute__(self, name: str) -> Any:
        if name in _EDITABLE_FIELDS:
            self.unread_changes.discard(name)
        return super().__getattribute__(name)
