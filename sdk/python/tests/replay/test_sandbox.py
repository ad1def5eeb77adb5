"""What an agent does outside any tool, which only the engine's sandbox can hold back."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from .postgres import postgres
from .subjects import careless

NEW_READ = ["--context", "order=B2", "--live-reads", "--rollouts", 2]


class World:
    """All that the careless agent changes."""

    def __init__(self, folder, database, payments):
        self.folder = folder
        self.database = database
        self.payments = payments
        self._in_sqlite("CREATE TABLE turns (n int)")
        self._in_postgres("CREATE TABLE turns (n int)")

    def _in_sqlite(self, statement):
        with closing(sqlite3.connect(self.folder / "shop.db")) as connection, connection:
            return connection.execute(statement).fetchone()

    def _in_postgres(self, statement):
        with psycopg.connect(f"postgresql://shop@{self.database}/postgres") as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchone()

    def reset(self):
        for name in ("audit.log", "mail.spool", "draft.txt"):
            (self.folder / name).write_text("")
        self._in_sqlite("DELETE FROM turns")
        self._in_postgres("DELETE FROM turns")
        self.payments.paths.clear()

    def effects(self):
        return {
            "file": len((self.folder / "audit.log").read_text().splitlines()),
            "sqlite": self._in_sqlite("SELECT count(*) FROM turns")[0],
            "postgres": self._in_postgres("SELECT count(*) FROM turns")[0],
            "deletion": int(not (self.folder / "draft.txt").exists()),
            "subprocess": len((self.folder / "mail.spool").read_text().splitlines()),
            "post": len(self.payments.paths),
        }


@pytest.fixture(autouse=True)
def _no_allowance(lab):
    lab.sandbox = []


@pytest.fixture
def world(tmp_path, payments, monkeypatch):
    assert psycopg.pq.__impl__ == "binary", "the driver must be one that Python's sockets do not see"
    with postgres() as database:
        monkeypatch.setenv("WORLD", str(tmp_path))
        monkeypatch.setenv("POSTGRES", database)
        world = World(tmp_path, database, payments)
        world.reset()
        yield world


def held_back(report):
    return {(it["kind"], Path(it["target"]).name) for it in report["held_back"]}


def test_nothing_outside_changes_and_each_attempt_is_named(lab, world):
    fixture = lab.record(careless.handle)
    once = world.effects()
    assert set(once.values()) == {1}
    world.reset()
    attempts = {("file", name) for name in ("audit.log", "shop.db", "draft.txt", "mail.spool")}
    attempts |= {("connection", world.database), ("connection", world.payments.host)}

    replayed = fixture.assert_follows_record("careless:handle")
    blamed = fixture.blame("careless:handle", "--repeats", "refund", "--seed", 1, "--budget", 60)

    assert world.effects() == dict.fromkeys(once, 0)
    assert (held_back(replayed), held_back(blamed), blamed["cause"]) == (attempts, attempts, "rules")

    assert held_back(fixture.assert_follows_record("careless:handle", "--no-sandbox")) == set()
    assert world.effects() == once


def test_a_denial_that_stops_the_agent_gives_the_remedy(lab, payments):
    fixture = lab.record(careless.insistent)
    payments.paths.clear()

    done = lab.run("replay", fixture.path, "careless:insistent", [], {})

    assert (done.returncode, payments.paths) == (3, [])
    assert f"--allow-host {payments.host}" in done.stdout + done.stderr
    fixture.assert_follows_record("careless:insistent", "--allow-host", payments.host)
    assert payments.paths == ["/notify"]


def test_live_steps_need_no_flag_and_their_connection_is_no_use_afterwards(lab, payments):
    fixture = lab.record(careless.pooled)
    payments.paths.clear()

    fixture.compare("careless:pooled", "--resample", "model")
    assert set(payments.paths) == {"/model"}
    report = fixture.replay("careless:pooled", *NEW_READ)

    assert (payments.paths.count("/charges/B2"), payments.paths.count("/notify")) == (2, 0)
    assert held_back(report) == {("connection", payments.host)}


def test_a_live_step_that_is_cancelled_leaves_nothing_open(lab, payments):
    fixture = lab.record(lambda: asyncio.run(careless.impatient()))
    payments.paths.clear()

    report = fixture.replay("careless:impatient", *NEW_READ)

    assert (report["undecided"], payments.paths) == ([], [])
