"""What an adapter does on a version of its framework that it cannot handle."""

from collections.abc import Callable

from untaken._replay import REPLAYING
from untaken._run_context import current_run_context
from untaken._warnings import warn_once

from ._intercept import IncompatibleFramework
from ._model_replay import stop_as_unsupported
from ._options import Options, declared_tools


def try_install(framework: str, install: Callable[[], None], options: Options) -> bool:
    """Installs an adapter. If the framework is not as expected, the agent runs unrecorded or does not run at all.

    Call this at the start of each run as well, because an enclosing workflow may have a policy.
    """
    try:
        install()
    except (IncompatibleFramework, ImportError, AttributeError) as error:
        problem = f"the adapter cannot work with this version of {framework} ({error})"
        remedy = f"Upgrade untaken-sdk, or install the version of {framework} that it was tested with."
        if REPLAYING:
            raise RuntimeError(f"untaken: {problem}, so a replay would run the tools. {remedy}") from error
        if is_enforcing(options):
            raise RuntimeError(f"untaken: {problem}, so it cannot enforce the policy. {remedy}") from error
        warn_once(f"{problem}, so it steps aside and records no model call. {remedy}")
        return False
    return True


def report_unchecked_helper(helper: str, options: Options) -> None:
    """Refuses, or warns about, a client's helper that is about to run tools where the adapter cannot see them."""
    problem = f"{helper} runs tools where the adapter cannot check them"
    if REPLAYING:
        stop_as_unsupported(problem)
    if is_enforcing(options):
        raise RuntimeError(f"untaken: {problem}. Run each call through loop.call instead.")
    warn_once(f"{problem}, so they are not recorded.")


def is_enforcing(options: Options) -> bool:
    """True if an adapter with these options could stop or change a call in the current context."""
    run_context = current_run_context()
    observe_only = options.get("observe_only")
    if observe_only is None and run_context is not None:
        observe_only = run_context.agent.observe_only
    if observe_only:
        return False
    if options.get("policy") or options.get("check") or (run_context and run_context.agent.policy):
        return True
    tools = declared_tools(options).values()
    return any(tool.policy or tool.check or tool.candidate.get("available") is False for tool in tools)
