import os
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import tomli

import cases


def test_the_wheel_runs_the_quick_start_as_printed(wheel, server, tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    uv = (sys.executable, "-m", "uv")
    python = tmp_path / "venv/bin/python"
    run(*uv, "venv", "--python", sys.executable, "venv")
    run(*uv, "pip", "install", "--python", python, wheel)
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


def test_the_wheel_has_every_source_file_and_the_licence(wheel: Path) -> None:
    source = cases.ROOT / "sdk/python/src"
    files = {
        it.relative_to(source).as_posix() for it in source.rglob("*") if it.is_file() and "__pycache__" not in it.parts
    }

    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files
        (licence,) = (name for name in archive.namelist() if name.endswith(".dist-info/licenses/LICENSE"))
        assert archive.read(licence) == (cases.ROOT / "LICENSE").read_bytes()


def test_each_extra_asks_for_the_releases_that_are_tested():
    root = Path(__file__).parents[1]
    extras = tomli.loads((root / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    pins = re.sub(r"\[.*]", "", (root / "requirements-adapters.txt").read_text()).splitlines()

    assert {bound.replace(">=", "==") for bounds in extras.values() for bound in bounds} <= set(pins)
