"""Runs `untaken gate` on the project's cases."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

Report = dict[str, Any]


class NoReport(Exception):
    """The gate produced no report. The message says why."""


class Gate:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._command: list[str] = config.getini("untaken_command")
        self.root = config.inipath.parent if config.inipath else config.rootpath
        self.folder = os.path.relpath(self.root / (config.getini("untaken_cases") or "cases"), self.root)
        self.should_record: bool = config.getoption("untaken_record")
        self.should_accept: bool = config.getoption("untaken_accept")

    def command_line(self, flag: str) -> str:
        """The `untaken gate` command with this flag, for a person to copy."""
        arguments = ["untaken", "gate", self.folder, flag]
        if flag == "--record":
            arguments += self._agent_arguments()
        return shlex.join(arguments)

    def report(self) -> Report:
        """Runs the gate once for all the cases, because a shared `max_rate` is measured across all of them."""
        is_xdist_worker = hasattr(self._config, "workerinput")
        if not is_xdist_worker:
            return self._run_and_parse()
        import fcntl

        # The first worker to take the lock runs the gate, and the others read its report from the file.
        folder_shared_by_workers = Path(self._config.option.basetemp).parent
        with (folder_shared_by_workers / "untaken.json").open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            text = file.read()
            if text:
                return dict(json.loads(text))
            report = self._run_and_parse()
            json.dump(report, file)
            return report

    def _agent_arguments(self) -> list[str]:
        if not self._command:
            return []
        flags = [f"--allow-host={host}" for host in self._config.getini("untaken_allow_host")]
        flags += [f"--allow-write={path}" for path in self._config.getini("untaken_allow_write")]
        if self._config.getini("untaken_no_sandbox"):
            flags.append("--no-sandbox")
        samples = self._config.getoption("untaken_samples")
        if samples is not None:
            flags.append(f"--samples={samples}")
        return [*flags, "--", *self._command]

    def _run_and_parse(self) -> Report:
        if self.should_accept:
            process = self._run("--accept")
            if process.returncode != 0:
                raise NoReport(process.stderr)
        flags = ["--json", "--record"] if self.should_record else ["--json"]
        process = self._run(*flags, *self._agent_arguments())
        try:
            report: Report = json.loads(process.stdout)
        except ValueError:
            raise NoReport(f"untaken gate exited with {process.returncode}:\n{process.stderr}") from None
        return report | {"exit": process.returncode, "stderr": process.stderr}

    def _run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        binary = self._find_binary()
        # This makes `python` the interpreter that runs pytest, even if its environment was not activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        return subprocess.run(
            [binary, "gate", self.folder, *arguments],
            cwd=self.root,
            env={**os.environ, "PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )

    def _find_binary(self) -> str:
        name = os.environ.get("UNTAKEN_BIN") or "untaken"
        # A relative path starts from the folder in which pytest was started.
        name_or_path = str(self._config.invocation_params.dir / name) if os.sep in name else name
        binary = shutil.which(name_or_path)
        if binary is None:
            raise NoReport(f"cannot find `{name}`. Put the untaken binary on PATH, or name it in UNTAKEN_BIN")
        return binary
