"""Creates one test for each case, and one more for the rules that the cases share."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_untaken._findings import SHARED, Findings, collect_findings
from pytest_untaken._gate import Gate


class CaseCollector:
    def __init__(self, config: pytest.Config) -> None:
        gate = Gate(config)
        self._gate = gate
        self._folder = Path(os.path.normpath(gate.root / gate.folder))
        if not self._folder.is_dir():
            raise pytest.UsageError(f"untaken_cases: {self._folder} is not a folder")
        self._file_by_case_folder = _find_case_files(self._folder)
        if not self._file_by_case_folder:
            raise pytest.UsageError(f"untaken_cases: {self._folder} has no case. `untaken fixture --case` makes one")
        # A setting such as `testpaths = tests` would leave the cases out, and the build would pass without them.
        is_covered = any(self._folder.is_relative_to(gate.root / path) for path in config.args)
        if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not is_covered:
            config.args.append(str(self._folder))

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """Keeps pytest from skipping a case with a name that it normally excludes, such as `build` or `dist`."""
        is_excluded_name = any(fnmatch(collection_path.name, pattern) for pattern in config.getini("norecursedirs"))
        if is_excluded_name and any(folder.is_relative_to(collection_path) for folder in self._file_by_case_folder):
            return False
        return None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if file_path == self._file_by_case_folder.get(file_path.parent):
            case: str | None = str(file_path.parent.relative_to(self._folder))
        elif file_path == self._folder / "rules.toml":
            case = SHARED
        else:
            return None
        return CaseFile.from_parent(parent, path=file_path, collector=self, case=case)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        changes_cases = self._gate.should_record or self._gate.should_accept
        selected_files = {item.path for item in session.items if isinstance(item, CaseItem)}
        if changes_cases and not selected_files.issuperset(self._file_by_case_folder.values()):
            raise pytest.UsageError(
                "--untaken-record and --untaken-accept change every case, and some are not selected. "
                "To change one, give its folder to `untaken gate`"
            )

    @cached_property
    def findings(self) -> Findings:
        return collect_findings(self._gate)


def _find_case_files(root: Path) -> dict[Path, Path]:
    """Maps each case's folder to the one file that pytest collects for it.

    Either of a case's two files will do, so that a case that has lost the other is still a test, which fails.
    """
    files = {}
    for folder, _subfolders, names in os.walk(root, followlinks=True):
        if "case.toml" in names:
            files[Path(folder)] = Path(folder, "case.toml")
        elif "fixture.json" in names:
            files[Path(folder)] = Path(folder, "fixture.json")
    return files


class CaseFile(pytest.File):
    def __init__(self, *, collector: CaseCollector, case: str | None, **options: Any) -> None:
        super().__init__(**options)
        self.collector = collector
        self.case = case

    def collect(self) -> Iterator[pytest.Item]:
        name = "shared-rules" if self.case is SHARED else self.path.parent.name
        yield CaseItem.from_parent(self, name=name, file=self)


class CaseItem(pytest.Item):
    def __init__(self, *, file: CaseFile, **options: Any) -> None:
        super().__init__(**options)
        self._file = file

    def runtest(self) -> None:
        findings = self._file.collector.findings
        case = self._file.case
        for warning in findings.warnings[case]:
            self.warn(pytest.PytestWarning(warning))
        failure = findings.failure(case)
        if failure:
            pytest.fail(failure, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"untaken: {self.name}"
