"""What the server holds of the one run that a test made."""

import json
from datetime import datetime, timezone
from typing import Any

import urllib3

import untaken
from servers import Server


class RecordedRun:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._since = datetime.now(timezone.utc).isoformat()

    def _get(self, path: str, **parameters: str) -> Any:
        assert untaken.flush(30)
        url = f"{self._server.url}/api/v1/{path}"
        headers = {"authorization": f"Bearer {self._server.token}"}
        response = urllib3.request("GET", url, fields=parameters, headers=headers, timeout=60)
        assert response.status == 200, response.data
        return response.json()

    def run_ids(self) -> list[str]:
        return [run["run_id"] for run in self._get("runs", since=self._since, all="true")]

    def table(self, name: str) -> list[dict[str, Any]]:
        (only,) = self.run_ids()
        run = self._get(f"runs/{only}")
        return [run["run"] | {"run_id": only}] if name == "runs" else run[name]

    def rows(self, table: str, columns: str, order: str | None = None) -> list[tuple[Any, ...]]:
        rows = sorted(self.table(table), key=lambda row: row[order]) if order else self.table(table)
        return [tuple(row[column] for column in columns.split(", ")) for row in rows]

    def actions(self, columns: str) -> list[tuple[Any, ...]]:
        return self.rows("actions", columns, order="position")

    def candidates(self, iteration: int) -> dict[str, str | None]:
        ids = dict(self.rows("decisions", "iteration, decision_id"))
        rows = self.rows("candidates", "decision_id, name, reason")
        return {name: reason for decision, name, reason in rows if decision == ids[iteration]}

    def state(self, iteration: int) -> str:
        return self.show("--state", dict(self.rows("decisions", "iteration, state_ref"))[iteration])

    def replies(self) -> list[Any]:
        """The `untaken.output` of each model call."""
        (only,) = self.run_ids()
        raw = self._get(f"runs/{only}/raw")
        payloads = {log["span_id"]: log["attributes"] for log in raw["logs"]}
        spans = sorted(raw["spans"], key=lambda span: int(span["start_time_unix_nano"]))
        models = [span["span_id"] for span in spans if span["attributes"].get("untaken.kind") == "model"]
        return [json.loads(payloads[span_id]["untaken.output"]) for span_id in models]

    def show(self, *arguments: str) -> str:
        (only,) = self.run_ids()
        return self._server.command("show", only, *arguments)
