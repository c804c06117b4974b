"""DTGui: serves the page to this machine alone, behind a token."""

import html
import secrets
import socket
import tempfile
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import FileResponse, PlainTextResponse, Response
from nicegui import app, ui

from dt_core.errors import InputError
from dt_core.gui.checking import Checker
from dt_core.gui.guard import Guard
from dt_core.gui.page import Page, Workspace


class DTGui:
    """`job_class` and `data_class` are DTJob and DTData, and `command` starts the command line."""

    def __init__(
        self, job_class: Any, data_class: Any, command: list[str], job: Path | None = None, port: int = 0
    ) -> None:
        self._workspace, self._token = Workspace(Checker(job_class, data_class), command, job), secrets.token_hex(16)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise InputError(f"--port: cannot listen on {port} ({error}). Leave it out to get a free one.") from error
        self.address = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{self._token}/"

    def run(self, *, open_browser: bool = True) -> None:
        """Until interrupted."""
        outer = FastAPI(openapi_url=None)
        app.get("/report/{number}")(self._report)
        app.on_shutdown(lambda: self._workspace.run.cancel())
        ui.page("/", response_timeout=30)(self._page)
        ui.run_with(
            outer, mount_path=f"/{self._token}", title="delineate", reconnect_timeout=60, show_welcome_message=False
        )
        config = uvicorn.Config(
            Guard(outer, self._token), log_level="error", proxy_headers=False, timeout_graceful_shutdown=2
        )
        with tempfile.TemporaryDirectory() as private, suppress(KeyboardInterrupt):
            if open_browser:
                # By way of a file, since every user of a machine can read a browser's command line.
                launcher = Path(private, "open.html")
                launcher.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(self.address)}">')
                app.on_startup(lambda: webbrowser.open(launcher.as_uri()))
            uvicorn.Server(config).run([self._socket])

    def _page(self) -> None:
        Page(self._workspace)

    def _report(self, number: int) -> Response:
        reports = self._workspace.run.reports
        if number not in range(len(reports)) or not reports[number].exists():
            return PlainTextResponse("This report is no longer here. Run the job again.", 404)
        return FileResponse(
            reports[number], headers={"content-security-policy": "sandbox", "cache-control": "no-store"}
        )
