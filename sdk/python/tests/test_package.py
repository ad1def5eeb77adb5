import os
import re
import subprocess
import sys
from pathlib import Path

import tomli

import cases


def test_the_wheel_runs_the_quick_start_as_printed(server, tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    uv, python = (sys.executable, "-m", "uv"), tmp_path / "venv/bin/python"
    run(*uv, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, cases.ROOT / "sdk/python")
    run(*uv, "venv", "--python", sys.executable, "venv")
    run(*uv, "pip", "install", "--python", python, *tmp_path.glob("*-py3-none-any.whl"))
    assert list(tmp_path.glob("venv/lib/*/site-packages/untaken/py.typed"))

    manual = (cases.ROOT / "docs/python.md").read_text(encoding="utf-8")
    for language, name in (("toml", "support.toml"), ("python", "support.py")):
        (tmp_path / name).write_text(re.search(f"```{language}\n(.*?)```", manual, re.DOTALL)[1])
    done = run(python, "support.py")

    assert done.stderr == ""
    where = f"WHERE run_id = '{done.stdout.strip()}'"
    assert server.rows(
        f"SELECT plan_position, approval_status, mutation_id FROM actions {where} ORDER BY position"
    ) == [
        ["1/2", None, None],
        ["2/2", "granted", "re_77TgH2m"],
    ]
    assert server.rows(f"SELECT name FROM candidates {where} AND reason = 'too_slow'") == [["query_warehouse"]]
    assert server.rows(f"SELECT kind FROM gaps {where}") == []


def test_each_extra_asks_for_the_releases_that_are_tested():
    root = Path(__file__).parents[1]
    extras = tomli.loads((root / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    pins = re.sub(r"\[.*]", "", (root / "requirements-adapters.txt").read_text()).splitlines()

    assert {bound.replace(">=", "==") for bounds in extras.values() for bound in bounds} <= set(pins)
