"""Gives an agent the adapter's capability, if this version of Pydantic AI has the hooks that it needs."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from typing_extensions import Unpack

from .._compatibility import try_install
from .._options import Options, validate_options


def instrument(**options: Unpack[Options]) -> AbstractCapability[Any]:
    """Returns a capability that records an agent's runs and checks its tool calls by `policy`.

    Pass it in `capabilities`, to an agent or to one run. `untaken.adapters.Options` describes the options.
    """
    if not _try_install(validate_options(options)):
        return _Unrecorded(options)
    from ._capability import make_capability

    return make_capability(options)


def _try_install(options: Options) -> bool:
    return try_install("Pydantic AI", _install, options)


def _install() -> None:
    from . import _capability, _outputs, _toolset  # They import names that another version may lack.

    _capability.install()
    _outputs.install()
    _toolset.install()


@dataclass
class _Unrecorded(AbstractCapability[Any]):
    """Records nothing, and refuses to run inside a workflow that has a policy."""

    options: Options

    async def for_run(self, ctx: RunContext[Any]) -> "_Unrecorded":
        _try_install(self.options)
        return self
