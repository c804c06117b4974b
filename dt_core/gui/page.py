"""The one page: forms on the left; the job's JSON, its check and its run on the right."""

import asyncio
import copy
from functools import partial
from pathlib import Path
from typing import Any

from nicegui import run, ui

from dt_core.errors import DelineateError, counted
from dt_core.gui.checking import Checked, Checker, by_field
from dt_core.gui.draft import Draft, Place
from dt_core.gui.forms import Forms
from dt_core.gui.running import JobRun
from dt_core.job.reading import parse_job
from dt_core.names import natural_key

_SECTIONS = ("data", "model", "analysis", "output")
_OF_THE_DATA = ("classify_over", "regress_over", "xval_type", "group_by", "loop_over", "score_by")
_MOST_FILES = 500
_LINES = {"loss": ("Training", "#0072B2"), "val_loss": ("Validation", "#D55E00")}


class Workspace:
    """What outlives a reload of the page."""

    def __init__(self, checker: Checker, command: list[str], path: Path | None) -> None:
        self.checker, self.command, self.draft, self.run = checker, command, Draft(path), JobRun()
        self.checking = asyncio.Lock()


class Page:
    def __init__(self, workspace: Workspace) -> None:
        self._space, self._checked, self._opened = workspace, Checked(), set[Place]()
        self._model_name = self._json_fault = ""
        self._checked_state: object = None
        self._shown_run: object = None
        self._layer_table: Any = None
        ui.colors(primary="#0072B2", negative="#B3261E")
        with ui.header().classes("items-center bg-white text-black border-b border-gray-300 py-2"):
            ui.label("delineate").classes("text-lg font-bold")
            self._name = (
                ui.input("Job file", value=str(self.draft.path or "job.json")).props("dense outlined").classes("grow")
            )
            ui.button("Open", on_click=self._open).props("outline")
            ui.button("Save", on_click=self._save).props("outline")
            self._start = ui.button("Run", on_click=self._run)
        with ui.grid(columns="3fr 2fr").classes("w-full max-w-7xl mx-auto gap-6 items-start"):
            with ui.column().classes("min-w-0"):
                with ui.tabs().props("align=left dense").classes("w-full") as self._tabs:
                    for name in _SECTIONS:
                        ui.tab(name)
                self._tabs.set_value("data")
                self._tabs.on_value_change(self._redraw)
                self._left = ui.column().classes("w-full")
            with ui.column().classes("min-w-0 sticky top-20"):
                self._verdict = ui.label().classes("verdict w-full p-2 rounded whitespace-pre-wrap break-words")
                self._run_panel()
                self._json = ui.textarea("JSON", on_change=self._typed_json).classes("w-full")
                self._json.props(
                    "outlined rows=24 debounce=400 spellcheck=false input-class=font-mono input-style=font-size:12px"
                )
        self._attach()
        ui.timer(0.3, self._check)
        ui.timer(0.4, self._follow)

    @property
    def draft(self) -> Draft:
        return self._space.draft

    @property
    def _model_place(self) -> Place:
        names = list(self.draft.get(("models",), {}))
        return ("models", self._model_name if self._model_name in names else names[0]) if names else ("model",)

    def _attach(self) -> None:
        self.draft.on_change = [lambda: self._json.set_value(self.draft.text)]
        self._redraw()
        self._json.value = self.draft.text

    def _redraw(self) -> None:
        self._forms, self._layer_table = Forms(self.draft, self._checked, self._redraw, self._opened), None
        with self._left.clear():
            if isinstance(self.draft.content, list) and len(self.draft.content) > 1:
                jobs = {number: f"Job {number + 1}" for number in range(len(self.draft.content))}
                ui.toggle(
                    jobs,
                    value=self.draft.number,
                    on_change=lambda event: self._choose(self.draft, "number", event.value),
                )
            if self._tabs.value == "data":
                ui.button("Choose a data file", icon="folder_open", on_click=self._pick_data).props("outline")
            self._holds = ui.label().classes("w-full bg-blue-1 p-2 rounded whitespace-pre-wrap empty:hidden")
            if self._tabs.value != "model":
                self._forms.section(str(self._tabs.value))
            else:
                if names := list(self.draft.get(("models",), {})):
                    ui.toggle(
                        names,
                        value=self._model_place[1],
                        on_change=lambda event: self._choose(self, "_model_name", event.value),
                    ).props("no-caps")
                self._forms.model(self._model_place)
                columns = [
                    {"name": key, "label": key, "field": key, "align": "left"}
                    for key in ("layer", "output", "parameters")
                ]
                self._layer_table = ui.table(columns=columns, rows=[]).props("dense flat hide-bottom").classes("w-full")
        self._show_check()

    def _choose(self, owner: Any, name: str, value: Any) -> None:
        setattr(owner, name, value)
        self._redraw()

    def _typed_json(self, event: Any) -> None:
        try:
            if event.value != self.draft.text:
                self.draft.content = parse_job(event.value)
                self._redraw()
            self._json_fault = ""
        except DelineateError as error:
            self._json_fault = str(error)
        self._show_check()

    async def _check(self) -> None:
        state = (self.draft.text, self.draft.number, self._model_place, self._target.parent)
        if state == self._checked_state or self._space.checking.locked():
            return
        self._verdict.set_text("Checking…")
        async with self._space.checking:
            arguments = (copy.deepcopy(self.draft.job), self._target.parent, str(self._model_place[-1]))
            checked = await run.io_bound(self._space.checker.check, *arguments)
        earlier, self._checked_state = self._checked, state
        if not checked.holds:  # the fields stay put while a path is half typed
            checked.attributes, checked.parameters = earlier.attributes, checked.parameters or earlier.parameters
        self._checked = self._forms.checked = checked
        if (checked.attributes, checked.parameters) != (earlier.attributes, earlier.parameters):
            self._redraw()
        self._show_check()

    def _show_check(self) -> None:
        checked, is_new = self._checked, not self.draft.get(("data",), {})
        faults = {} if is_new else by_field(checked.faults, self._forms.faults, ".".join(map(str, self._model_place)))
        for place, label in self._forms.faults.items():
            label.text = faults.get(place, "")
        self._holds.text = "\n".join(checked.holds) if self._tabs.value == "data" else ""
        ready = f"Ready to run: {counted(checked.n_fits, 'fit')}." if checked.n_fits else "Checking…"
        self._verdict.text = "Start by choosing a data file." if is_new else "\n".join(checked.faults) or ready
        self._verdict.text = self._json_fault or self._verdict.text
        is_wrong = self._json_fault or (checked.faults and not is_new)
        self._verdict.classes("bg-red-1" if is_wrong else "bg-green-1", remove="bg-red-1 bg-green-1")
        # In a graph, Keras lists layers in its own order, so only the table can be trusted.
        is_chain = not any(isinstance(layer, dict) and "inputs" in layer for layer in checked.model.get("layers", ()))
        sizes = checked.layers[1:] if is_chain and len(checked.layers) == len(self._forms.sizes) + 1 else []
        for number, label in enumerate(self._forms.sizes):
            label.text = f"→ {sizes[number][1]}, {sizes[number][2]:,} parameters" if sizes else ""
        if self._layer_table:
            self._layer_table.rows = [
                dict(zip(("layer", "output", "parameters"), row, strict=True)) for row in checked.layers
            ]
            self._layer_table.visible = bool(checked.layers) and not sizes

    @property
    def _target(self) -> Path:
        name = self._name.value or "job"
        return Path(name if name.lower().endswith(".json") else f"{name}.json")

    async def _pick_data(self) -> None:
        if path := await _pick_file("Choose a data file", ""):
            name = _shortest(path)
            async with self._space.checking:
                proposed = await run.io_bound(self._space.checker.first_job, name)
            self.draft.set(("data",), proposed["data"])
            if "model" in proposed and not (self.draft.get(("model",), {}) or "models" in self.draft.job):
                self.draft.set(("model",), proposed["model"])
            if "analysis" in proposed:
                kept = {
                    key: value for key, value in self.draft.get(("analysis",), {}).items() if key not in _OF_THE_DATA
                }
                self.draft.set(("analysis",), proposed["analysis"] | kept)
            self._redraw()

    async def _open(self) -> None:
        if not (self.draft.is_saved or await _confirm("Discard the changes that you have not saved?")):
            return
        if path := await _pick_file("Open a job", ".json"):
            try:
                self._space.draft, self._name.value = Draft(path), _shortest(path)
            except DelineateError as error:
                ui.notify(str(error), type="negative", multi_line=True, close_button=True, timeout=0)
            self._attach()

    async def _save(self) -> bool:
        path, own = self._target, self.draft.path
        if self._json_fault:
            ui.notify("Mend the JSON first.", type="negative")
            return False
        if path.exists() and not (own and own.resolve() == path.resolve()) and not await _confirm(f"Replace {path}?"):
            return False
        try:
            self.draft.save(path)
        except (DelineateError, ValueError) as error:
            ui.notify(str(error), type="negative", multi_line=True)
            return False
        ui.notify(f"Saved {path}")
        return True

    async def _run(self) -> None:
        is_on_disk = (
            self.draft.is_saved and not self._json_fault and self.draft.path == self._target and self._target.exists()
        )
        if not self._space.run.is_running and (is_on_disk or await self._save()):
            self._space.run = JobRun()
            await self._space.run.run(self._space.command, self._target)

    def _run_panel(self) -> None:
        with ui.card().props("flat bordered").classes("w-full gap-2") as self._panel:
            with ui.row().classes("w-full items-center no-wrap"):
                self._state = ui.label().classes("grow")
                self._cancel = ui.button("Cancel", on_click=lambda: self._space.run.cancel()).props(
                    "outline color=negative"
                )
            self._bar = ui.linear_progress(show_value=False).props("instant-feedback")
            self._links = ui.column().classes("gap-0")
            axes = {
                "xAxis": {"name": "Epoch", "nameLocation": "middle", "minInterval": 1},
                "yAxis": {"name": "Loss", "scale": True},
            }
            frame = {
                "animation": False,
                "legend": {"top": 0},
                "grid": {"top": 36, "bottom": 44, "left": 44, "right": 12},
            }
            self._chart = ui.echart(axes | frame | {"series": []}).classes("w-full h-56")
            self._log = ui.label().classes("w-full font-mono text-xs whitespace-pre-wrap overflow-auto max-h-40")
        self._panel.visible = False

    def _follow(self) -> None:
        job_run = self._space.run
        state = (job_run.state, repr(job_run.curves), len(job_run.reports), list(job_run.messages)[-1:])
        if state == self._shown_run or not job_run.state:
            return
        self._shown_run, self._panel.visible, self._state.text = state, True, job_run.state
        self._bar.value = job_run.done / job_run.total if job_run.total else float(job_run.state == "Done.")
        self._cancel.visible, self._start.enabled = job_run.is_running, not job_run.is_running
        self._log.text = "\n".join(list(job_run.messages)[-12:])
        self._chart.options["series"] = [
            {
                "type": "line",
                "name": _LINES[name][0],
                "color": _LINES[name][1],
                "symbol": "none",
                "data": list(map(list, enumerate(values))),
            }
            for curves in job_run.curves.values()
            for name, values in sorted(curves.items())
        ]
        self._chart.visible = bool(job_run.curves)
        self._chart.update()
        with self._links.clear():
            for number, path in enumerate(job_run.reports[:20]):
                ui.link(f"Open the report: {path.name}", f"/report/{number}", new_tab=True)


def _shortest(path: Path) -> str:
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


async def _confirm(question: str) -> bool:
    with ui.dialog() as dialog, ui.card():
        ui.label(question)
        with ui.row():
            ui.button("Yes", on_click=lambda: dialog.submit(True))
            ui.button("No", on_click=dialog.close).props("outline")
    return bool(await dialog)


async def _pick_file(title: str, suffix: str) -> Path | None:
    """From the machine that the toolbox runs on, which need not be the browser's."""

    def show(path: Path) -> None:
        if path.is_file():
            dialog.submit(path)
            return
        where.value = str(path)
        folders = sorted(path.glob("[!.]*/"), key=natural_key)
        files = sorted(set(path.glob(f"[!.]*{suffix}")) - set(folders), key=natural_key)
        with listing.clear():
            ui.item("..", on_click=lambda: show(path.parent))
            for number, entry in enumerate([*folders, *files][:_MOST_FILES]):
                ui.item(f"{entry.name}/" if number < len(folders) else entry.name, on_click=partial(show, entry))

    with ui.dialog() as dialog, ui.card().classes("w-[36rem]"):
        ui.label(title).classes("text-lg")
        where = ui.input("Folder or file").props("dense outlined").classes("w-full")
        where.on("keydown.enter", lambda: show(Path(where.value).absolute()))
        listing = ui.list().props("dense").classes("w-full h-80 overflow-auto")
    show(Path.cwd())
    return await dialog
