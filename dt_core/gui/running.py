"""Runs a saved job as the command line would, in a process that can be stopped, and follows it."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

_MOST_CURVES = 8
_ENDINGS = {0: "Done.", 1: "The last run failed.", 2: "The last run was refused."}


class JobRun:
    def __init__(self) -> None:
        self.state, self.done, self.total, self.is_running = "", 0, 0, False
        self.curves: dict[int, dict[str, list[float]]] = {}  # of the latest fits
        self.messages: deque[str] = deque(maxlen=200)
        self.reports: list[Path] = []
        self._process: asyncio.subprocess.Process | None = None
        self._cancelled = False

    async def run(self, command: list[str], job: Path) -> None:
        self.state, self.is_running = "Starting…", True
        pipes: dict[str, Any] = {
            "stdin": asyncio.subprocess.DEVNULL,
            "stdout": asyncio.subprocess.PIPE,
            "stderr": asyncio.subprocess.STDOUT,
        }
        self._process = await asyncio.create_subprocess_exec(
            *command, "run", str(job.resolve()), "--events", limit=2**24, **pipes
        )
        assert self._process.stdout
        async for line in self._process.stdout:
            self._take(line.decode(errors="replace").rstrip())
        status, self.is_running = await self._process.wait(), False
        stopped = "Cancelled. Finished work is kept, and Run goes on from there."
        self.state = stopped if self._cancelled else _ENDINGS.get(status, f"The job was stopped (status {status}).")

    def cancel(self) -> None:
        if self._process and self.is_running:
            self._cancelled = True
            with suppress(ProcessLookupError):
                self._process.terminate()

    def _take(self, line: str) -> None:
        if not line.startswith('{"event": '):
            if not self._cancelled:
                self.messages.append(line)
            return
        event = json.JSONDecoder().raw_decode(line)[0]
        if event["event"] == "progress":
            self.done, self.total = event["done"], event["total"]
            self.state = f"{self.done} of {self.total} tasks done."
        elif event["event"] == "report":
            self.reports.append(Path(event["path"]))
        else:
            if not event["epoch"]:
                self.curves = dict(list(self.curves.items())[1 - _MOST_CURVES :]) | {event["fit"]: {}}
            for name in event.keys() & {"loss", "val_loss"} if event["fit"] in self.curves else ():
                self.curves[event["fit"]].setdefault(name, []).append(event[name])
