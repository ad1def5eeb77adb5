"""The package's public surface as text: what it exports, the types that those mention, and how it is started."""

from collections.abc import Iterator
from pathlib import Path
from unittest.mock import Mock

import griffe
import tomli
from griffe import ParameterKind as Kind

import pytest_untaken

PACKAGE = Path(__file__).parents[1]
_UNSEEN = {"__slots__", "__post_init__"}
# An app is handed these, and their constructors take the SDK's own state.
_NEVER_CONSTRUCTED = {"Block", "Choice", "InstrumentedRunner", "Loop", "Policy", "Workflow"}


def describe() -> str:
    return "\n".join([*_project(), *_plugin(), *_Code().lines()]) + "\n"


def _project() -> Iterator[str]:
    project = tomli.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    yield f"# {project['name']}, for Python {project['requires-python']}"
    yield from (f"extra {name}" for name in project["optional-dependencies"])
    for group, points in {"console_scripts": project.get("scripts", {}), **project["entry-points"]}.items():
        yield from (f"entry point {group}: {name} = {target}" for name, target in points.items())
    yield from (f"python -m {main.parent.name}" for main in sorted(PACKAGE.glob("src/*/__main__.py")))


def _plugin() -> Iterator[str]:
    parser = Mock()
    pytest_untaken.pytest_addoption(parser)
    yield "\n# The pytest plugin"
    for method, (name, *_), options in parser.mock_calls:
        settings = (f"{key}={value!r}" for key, value in options.items() if key != "help")
        yield " ".join([method.rpartition(".")[2], name, *settings])


class _Code:
    """Reads the source without importing it, so that the text is the same on every version of Python."""

    def __init__(self) -> None:
        self._root = griffe.load("untaken", search_paths=[PACKAGE / "src"])
        self._mentioned: set[str] = set()
        self._shown: set[str] = set()

    def lines(self) -> Iterator[str]:
        yield from self._module(self._root)
        yield "\n# Not exported, but part of a signature above"
        unexported = set()
        while left := self._mentioned - self._shown:
            item = self._root.modules_collection[left.pop()]
            unexported.add((item.name, *self._item(item.name, item)))
        for _, *lines in sorted(unexported):
            yield from lines

    def _module(self, module: griffe.Module) -> Iterator[str]:
        yield f"\n# {module.path}"
        inner = []
        for name, member in sorted(module.members.items()):
            if not member.is_alias and member.is_module:
                inner += [] if name.startswith("_") else [member]
            elif not name.startswith("_") or name in (module.exports or ()):
                assert name in (module.exports or ()), f"{module.path}.{name} looks public, and is not in __all__"
                yield from self._item(name, member.final_target if member.is_alias else member)
        for each in inner:
            yield from self._module(each)

    def _item(self, name: str, item: griffe.Object) -> Iterator[str]:
        self._shown.add(item.path)
        if isinstance(item, griffe.Function):
            for form in item.overloads or [item]:
                marks = "".join(f"@{it.value} " for it in form.decorators)
                keyword = "async def" if "async" in form.labels else "def"
                yield f"{marks}{keyword} {name}({', '.join(self._parameters(form))}) -> {self._text(form.returns)}"
        elif isinstance(item, griffe.Class):
            bases = [*map(self._text, item.bases), *(f"{key}={value}" for key, value in item.keywords.items())]
            yield "".join(f"@{it.value} " for it in item.decorators) + f"class {name}({', '.join(bases)})"
            for key, member in sorted(item.members.items()):
                if not key.startswith("_") or (key.endswith("__") and key not in _UNSEEN):
                    yield from (f"    {line}" for line in self._item(key, member))
        else:
            value = f" = {self._text(item.value)}" if item.value and item.parent.is_module else ""
            annotation = f": {self._text(item.annotation)}" if item.annotation else ""
            yield f"{'@property ' * ('property' in item.labels)}{name}{annotation}{value}"

    def _parameters(self, function: griffe.Function) -> Iterator[str]:
        if function.name == "__init__" and function.parent.name in _NEVER_CONSTRUCTED:
            yield "…"
            return
        last = None
        for it in function.parameters:
            if last is Kind.positional_only and it.kind is not last:
                yield "/"
            if it.kind is Kind.keyword_only and last not in (Kind.keyword_only, Kind.var_positional):
                yield "*"
            stars = {Kind.var_positional: "*", Kind.var_keyword: "**"}.get(it.kind, "")
            annotation = f": {self._text(it.annotation)}" if it.annotation else ""
            yield stars + it.name + annotation + (f" = {it.default}" if it.default and not stars else "")
            last = it.kind

    def _text(self, expression: griffe.Expr | str | None) -> str:
        for part in expression.iterate(flat=True) if isinstance(expression, griffe.Expr) else ():
            if isinstance(part, griffe.ExprName) and part.canonical_path.startswith("untaken."):
                item = self._root.modules_collection[part.canonical_path]
                self._mentioned.add(item.final_target.path if item.is_alias else item.path)
        return str(expression)
