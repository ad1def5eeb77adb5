"""Makes a test of each case, and one of the rules that they share."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_untaken._findings import SHARED, Findings, findings
from pytest_untaken._gate import Gate


class Collection:
    def __init__(self, config: pytest.Config) -> None:
        self._gate = gate = Gate(config)
        self._folder = Path(os.path.normpath(gate.root / gate.folder))
        if not self._folder.is_dir():
            raise pytest.UsageError(f"untaken_cases: {self._folder} is not a folder")
        # A folder that has lost one of its two files is still a test, which fails.
        self._files = {
            Path(folder): Path(folder, name)
            for folder, _, names in os.walk(self._folder, followlinks=True)
            for name in ("fixture.json", "case.toml")
            if name in names
        }
        if not self._files:
            raise pytest.UsageError(f"untaken_cases: {self._folder} has no case. `untaken fixture --case` makes one")
        # Or `testpaths = tests` would leave the cases out, and the build green.
        is_covered = any(self._folder.is_relative_to(gate.root / it) for it in config.args)
        if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not is_covered:
            config.args.append(str(self._folder))

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """A case may be named `build` or `dist`."""
        is_unlucky = any(fnmatch(collection_path.name, it) for it in config.getini("norecursedirs"))
        return False if is_unlucky and any(it.is_relative_to(collection_path) for it in self._files) else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if file_path == self._files.get(file_path.parent):
            case: str | None = str(file_path.parent.relative_to(self._folder))
        elif file_path == self._folder / "rules.toml":
            case = SHARED
        else:
            return None
        return CaseFile.from_parent(parent, path=file_path, collection=self, case=case)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        selected = {it.path for it in session.items if isinstance(it, CaseItem)}
        if (self._gate.records or self._gate.accepts) and not selected.issuperset(self._files.values()):
            raise pytest.UsageError(
                "--untaken-record and --untaken-accept change every case, and some are not selected. "
                "To change one, give its folder to `untaken gate`"
            )

    @cached_property
    def found(self) -> Findings:
        return findings(self._gate)


class CaseFile(pytest.File):
    def __init__(self, *, collection: Collection, case: str | None, **options: Any) -> None:
        super().__init__(**options)
        self.collection, self.case = collection, case

    def collect(self) -> Iterator[pytest.Item]:
        name = "shared-rules" if self.case is SHARED else self.path.parent.name
        yield CaseItem.from_parent(self, name=name, file=self)


class CaseItem(pytest.Item):
    def __init__(self, *, file: CaseFile, **options: Any) -> None:
        super().__init__(**options)
        self._file = file

    def runtest(self) -> None:
        found, case = self._file.collection.found, self._file.case
        for note in found.notes[case]:
            self.warn(pytest.PytestWarning(note))
        if failure := found.failure(case):
            pytest.fail(failure, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"untaken: {self.name}"
