"""Records a tool loop that the app wrote itself on the OpenAI or the Anthropic client."""

from ._loop import Loop, instrument

__all__ = ["Loop", "instrument"]
