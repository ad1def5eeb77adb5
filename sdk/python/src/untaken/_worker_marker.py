"""Lets the server notice that a worker was killed before it had sent its part of a run.

A killed process cannot report anything. So before the work starts, the payload of a marker span is sent to announce
it. The worker sends the span itself after all its other records. Until it arrives, the server shows a gap in the run.
"""

import multiprocessing
import time
from dataclasses import dataclass

from untaken._delivery.export_queue import SMALL_LOG_RECORD_BYTES, ExportItem, LogRecord, RunKey
from untaken._delivery.exporter import make_loss_item
from untaken._ids import id_generator
from untaken._process import process
from untaken._replay import REPLAYING


@dataclass(frozen=True)
class WorkerMarker:
    """A span that has been announced, and that the worker must send when its work is done."""

    run: RunKey
    span_id: int

    @classmethod
    def announce(cls, run: RunKey) -> "WorkerMarker | None":
        """Sends a new marker's payload. Returns `None` under replay, where nothing is sent to the server."""
        if REPLAYING:
            return None
        span_id = id_generator.generate_span_id()
        log_record = LogRecord("untaken.payload", span_id, time.time_ns(), {"untaken.kind": "loss"})
        resource = process.tracing().resource
        process.export(
            ExportItem(
                run, resource, span=None, log_record=log_record, size=SMALL_LOG_RECORD_BYTES, is_consequential=True
            )
        )
        process.flush_if_daemon()
        return cls(run, span_id)

    @classmethod
    def announce_if_daemon(cls, run: RunKey) -> "WorkerMarker | None":
        """Announces a marker only in a daemon process, such as a `Pool` worker, which is killed without notice."""
        if multiprocessing.current_process().daemon:
            return cls.announce(run)
        return None


def finish_process_part(marker: WorkerMarker | None) -> None:
    """Ends this process's part of a run: sends the announced span, if there is one, and flushes in a daemon."""
    if marker is not None:
        resource = process.tracing().resource
        item = make_loss_item(marker.run, dropped_count=0, resource=resource, span_id=marker.span_id)
        item.is_consequential = True
        process.export(item)
    process.flush_if_daemon()
