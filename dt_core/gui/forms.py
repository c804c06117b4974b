"""Forms for a job's sections, made from the schema."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from nicegui import ui

from dt_core.gui.checking import Checked
from dt_core.gui.draft import ABSENT, Draft, Place, shown, typed
from dt_core.job.choices import Choices
from dt_core.job.schema import Settings, job_schema, method_keys, section_schema
from dt_core.methods import all_choices
from dt_core.names import as_list

_ALWAYS_SHOWN = {
    "data": ("loader_params", "attributes", "select"),
    "analysis": ("classify_over", "regress_over", "xval_type", "group_by", "loop_over", "permutations"),
    "output": ("output_location", "output_filename_stem", "output_file_types"),
}
_ONE_ATTRIBUTE = ("classify_over", "regress_over", "loop_over", "score_by", "attribute")
_ATTRIBUTES = ("group_by", "within", "by")
_INDEPENDENT = "none: the samples are independent"
MODEL_KINDS = {key: kind for keys in method_keys().values() for key, kind in keys["kinds"].items()}
_NEW_LAYERS: dict[str, Settings] = {
    "Dense": {"units": 32, "activation": "relu"},
    **{f"Conv{n}D": {"filters": 8, "kernel_size": 3, "activation": "relu"} for n in (1, 2, 3)},
    **{f"{kind}Pooling{n}D": {"pool_size": 2} for kind in ("Max", "Average") for n in (1, 2, 3)},
    **{name: {"units": 16} for name in ("GRU", "LSTM")},
    **{
        name: {}
        for name in ("Flatten", "BatchNormalization", "LeakyReLU", "GlobalAveragePooling1D", "Concatenate", "Add")
    },
    "Dropout": {"rate": 0.3},
    "Permute": {"dims": [2, 1]},
    "Reshape": {"target_shape": [-1, 1]},
}
_LOOK = "dense outlined stack-label hide-bottom-space"


class Forms:
    """`redraw` builds them again, after a change that adds or removes fields."""

    def __init__(self, draft: Draft, checked: Checked, redraw: Callable[[], None], opened: set[Place]) -> None:
        self._draft, self.checked, self._redraw, self._opened = draft, checked, redraw, opened
        self.faults: dict[str, Any] = {}  # by place, the label that shows what is wrong there
        self.sizes: list[Any] = []  # per layer, the label of its output's shape

    def section(self, name: str) -> None:
        rules, usual = section_schema(name)["properties"], _ALWAYS_SHOWN[name]
        self._fault((name,))
        first = [*usual, *(key for key in rules if key not in usual and key in self._draft.get((name,), {}))]
        for key in first:
            self._field((name, key), rules[key])
        with self._folded((name, "more"), "More options"):
            for key in (key for key in rules if key not in first):
                self._field((name, key), rules[key])

    def model(self, place: Place) -> None:
        rules, model = section_schema("model")["properties"], self._draft.get(place, {})
        kind = next((key for key in MODEL_KINDS if key in model), None)

        def change(event: Any) -> None:
            start, companions = MODEL_KINDS[event.value]["example"], MODEL_KINDS[event.value]["with"]
            self._draft.set_aside[*place, kind or ""] = dict(model)
            fresh = {event.value: copy.deepcopy(start)} | {
                k: v for k, v in model.items() if k in ("comment", *companions)
            }
            if (kind, event.value) != ("architecture", "layers"):
                self._restructure(place, self._draft.set_aside.get((*place, event.value), fresh))
            elif self.checked.model_name == model["architecture"] and "layers" in self.checked.model:
                self._restructure(place, fresh | {"layers": copy.deepcopy(self.checked.model["layers"])})
            else:
                ui.notify("A ready network can be opened into its layers once the job is ready to run.", type="warning")
                self._redraw()

        names = {key: own["label"] for key, own in MODEL_KINDS.items()}
        ui.select(names, label="Kind of model", value=kind, on_change=change).props(_LOOK).classes("w-full")
        self._fault(place)
        for key in (kind, *MODEL_KINDS[kind]["with"]) if kind else ():
            self._field((*place, key), rules[key])

    def _field(self, place: Place, rule: Settings) -> None:
        key, value, target = str(place[-1]), self._draft.get(place), rule.get("$ref", "").rpartition("/")[2]
        rule = job_schema()["$defs"].get(target, {}) | rule
        kinds, is_object = as_list(rule.get("type")), value is ABSENT or isinstance(value, dict)
        with ui.column().classes("w-full gap-1") as box:
            box.props["data-field"] = ".".join(map(str, place))
            if key == "loader_params" and self.checked.parameters and is_object:
                self._loader(place)
            elif target == "selection" and self.checked.attributes and is_object:
                self._selection(place, rule)
            elif kinds == ["array"] and "properties" in rule.get("items", {}):
                self._list(place, rule)
            elif "properties" in rule and is_object and (kinds[0] == "object" or value is not ABSENT):
                with self._folded(place, key, at_first=value is not ABSENT):
                    _help(rule)
                    own = self._draft.get(place, {})
                    rules = rules_for(key, own) or rule["properties"]
                    for name in dict.fromkeys(name for name in (*rules, *own) if name != "comment"):
                        self._field((*place, name), rules.get(name, {}))
            else:
                self._control(place, rule)
                _help(rule)
            self._fault(place)

    def _control(self, place: Place, rule: Settings) -> Any:
        key, value, kinds = str(place[-1]), self._draft.get(place), as_list(rule.get("type"))
        choices = rule.get("items", rule).get("enum") or ([True, False] if kinds == ["boolean"] else None)
        suggested = all_choices().get(key) or rule.get("examples")
        named = list(self.checked.attributes) if key in (*_ONE_ATTRIBUTE, *_ATTRIBUTES) else suggested
        default = shown(rule["default"], is_text=False) if rule.get("default", {}) != {} else ""
        if not (choices or named):
            control: Any = ui.input(key, value=shown(value, is_text=kinds == ["string"]), placeholder=default)
            control.on_value_change(lambda event: self._draft.set(place, typed(event.value, kinds)))
            return control.props(f"{_LOOK} debounce=150").classes("w-full")
        options = {shown(each, is_text=False): each for each in choices or named or ()} | (
            {_INDEPENDENT: None} if "null" in kinds else {}
        )
        current = [] if value is ABSENT else value if isinstance(value, list) and "array" in kinds else [value]
        chosen = [_INDEPENDENT if each is None else shown(each, is_text=False) for each in current]
        options |= dict(zip(chosen, current, strict=True))

        def change(event: Any) -> None:
            values = [options.get(name, name) for name in as_list(event.value)]
            is_list = kinds == ["array"] or (len(values) > 1 and None not in values)
            self._draft.set(place, ABSENT if not values else values if is_list else values[-1])
            if place[-2:] == ("map", "type"):  # each type has its own keys
                self._restructure(place[:-1], {"type": values[-1]} if values else ABSENT)

        many = "array" in kinds
        control = ui.select(
            list(options),
            label=key,
            value=chosen if many else next(iter(chosen), None),
            multiple=many,
            clearable=True,
            new_value_mode="add-unique" if suggested else None,
        )
        control.props["suffix"] = default and f"default: {default}"
        return control.on_value_change(change).props(_LOOK).classes("w-full")

    def _loader(self, place: Place) -> None:
        ui.label("Within the data file").classes("font-medium")
        with ui.grid(columns=2).classes("w-full gap-2"):
            for name in dict.fromkeys([*self.checked.parameters, *self._draft.get(place, {})]):
                is_list = name in ("attributes", "axes", "features", "series", "picks", "columns")
                self._control((*place, name), {"type": ["array", "string"] if is_list else []})
        _help(
            {"description": "The loader's settings; the manual's page on data explains each. Part a list with commas."}
        )

    def _selection(self, place: Place, rule: Settings) -> None:
        conditions = self._draft.get(place, {})
        with self._folded(place, str(place[-1]), at_first=bool(conditions)):
            _help(rule)
            for name in dict.fromkeys([*self.checked.attributes, *conditions]):
                values = self.checked.attributes.get(name)
                is_listed = values and not isinstance(conditions.get(name), dict)
                self._control((*place, name), {"type": "array", "items": {"enum": values}} if is_listed else {})

    def _list(self, place: Place, rule: Settings) -> None:
        items, is_layers = self._draft.get(place, []), place[-1] == "layers"
        kind_key = rule["items"]["required"][0]

        def moved(number: int, by: int) -> None:
            others = items[:number] + items[number + 1 :]
            at = max(number + by, 0)
            if by:
                others.insert(at, items[number])
            self._restructure(place, others or ABSENT)

        def added(event: Any) -> None:
            at = max(len(items) - 1, 0) if is_layers else len(items)  # the output layer stays last
            self._restructure(
                place, [*items[:at], {kind_key: event.value, **_NEW_LAYERS.get(event.value, {})}, *items[at:]]
            )

        with self._folded(place, str(place[-1]), at_first=bool(items)):
            _help(rule)
            for number in range(len(items)):
                with ui.card().props("flat bordered").classes("w-full p-2 gap-1"):
                    with ui.row().classes("w-full items-center gap-1 no-wrap"):
                        ui.label(f"{number}  {self._draft.get((*place, number, kind_key), '?')}").classes("font-bold")
                        size = ui.label().classes("grow text-grey-8 pl-2")
                        if is_layers:
                            self.sizes.append(size)
                        for icon, by, words in (
                            ("arrow_upward", -1, "Move up"),
                            ("arrow_downward", 1, "Move down"),
                            ("delete", 0, "Remove"),
                        ):
                            ui.button(icon=icon, on_click=partial(moved, number, by)).props(
                                f'flat dense size=sm aria-label="{words}"'
                            )
                    self._item((*place, number), kind_key)
            options = list(_NEW_LAYERS) if is_layers else rules_for(str(place[-1]), {})[kind_key]["enum"]
            ui.select(
                options,
                label="Add a layer" if is_layers else "Add a step",
                on_change=added,
                new_value_mode="add-unique" if is_layers else None,
            ).props(_LOOK).classes("w-full")

    def _item(self, place: Place, kind_key: str) -> None:
        """A step shows the keys that it takes; a layer, those that it has."""
        item = self._draft.get(place, {})
        rules = rules_for(str(place[-2]), item)
        with ui.grid(columns=1 if rules else 3).classes("w-full gap-2"):
            for key in dict.fromkeys(key for key in (*rules, *item) if key != kind_key):
                self._field((*place, key), rules.get(key, {}))
            if not rules:
                extra = ui.input(placeholder="another argument ⏎").props("dense borderless")
                extra.on("keydown.enter", lambda: self._add_argument((*place, (extra.value or "").strip())))
        self._fault(place)

    def _add_argument(self, place: Place) -> None:
        if place[-1]:
            self._restructure(place, self._draft.get(place, None))

    def _restructure(self, place: Place, value: Any) -> None:
        self._draft.set(place, value)
        self._redraw()

    def _folded(self, place: Place, title: str, *, at_first: bool = False) -> Any:
        def remember(event: Any) -> None:
            (self._opened.add if event.value else self._opened.discard)(place)

        box = ui.expansion(title, value=at_first or place in self._opened, on_value_change=remember)
        return box.props("dense header-class=text-weight-medium").classes("w-full border border-gray-300 rounded")

    def _fault(self, place: Place) -> None:
        self.faults[".".join(map(str, place))] = ui.label().classes("fault text-negative empty:hidden")


def rules_for(key: str, chosen: Settings) -> Settings:
    """For a step or a map: the key that names its kind, and the keys of the kind that is chosen."""
    table = all_choices().get(key)
    if not isinstance(table, Choices):
        return {}
    kind = table.kind_named(name := str(chosen.get(table.key)))
    return {table.key: {"enum": list(dict.fromkeys([*table.kinds, *([name] if kind else [])]))}} | (
        kind.keys if kind else {}
    )


def _help(rule: Settings) -> None:
    if "description" in rule:
        ui.label(rule["description"].replace("`", "")).classes("text-xs text-grey-8")
