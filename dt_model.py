"""DTModel: a recipe for a fresh model on one backend."""

import inspect
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dt_core.architectures import ARCHITECTURES, LayerSpec
from dt_core.data.paths import find_inputs
from dt_core.data.user_code import definition, split_reference
from dt_core.errors import InputError, listing, located
from dt_core.files import file_digest
from dt_core.form import Form
from dt_core.job.schema import Settings
from dt_core.job.section import Section
from dt_core.learner import Learner
from dt_core.linear.catalogue import classic_learner
from dt_core.saved.model import load_saved_model

_NETWORK_KINDS = ("layers", "architecture", "builder")
_NETWORK_KEYS = ("compile_options", "data_format", "paired")
_FORMULA_KEYS = ("distribution", "distributional", "history_length", "max_lag")
_CLASSIC_KEYS = ("classifier", "regressor")


class DTModel(Section):
    """The keys of a job's `model` section, a scikit-learn estimator, or a function that builds a Keras model.

    The function is called for every fit as `build(input_shape, n_outputs)`, or with as many of the two as it
    takes. If it compiles its model, that optimiser and loss are used.

    Throughout, `n_classes` is 0 for regression.
    """

    section = "model"
    companions = ("custom",)

    def __init__(self, custom: Any = None, /, *, job_folder: str | Path = ".", **settings: Any) -> None:
        for key in _CLASSIC_KEYS:
            if hasattr(settings.get(key), "fit"):
                custom = settings.pop(key)
        super().__init__(settings)
        self.custom, self._job_folder = custom, Path(job_folder).resolve()

    @staticmethod
    def load(path: str | Path, code: Iterable[str | Path] = ()) -> Any:
        """A saved model. `code` lists the files that define any layers of your own."""
        return load_saved_model(Path(path), [code] if isinstance(code, str | Path) else code)

    @property
    def is_network(self) -> bool:
        return self._backend() == "keras"

    @property
    def is_cdr(self) -> bool:
        return self._backend() == "cdr"

    def settings(self) -> Settings:
        """With the paths of the user's own code made absolute."""
        settings = super().settings()
        for key in ("compile_options",) if "formula" in settings else _FORMULA_KEYS:
            settings.pop(key, None)
        for holder, key, (file, name) in _references(settings):
            with located("model"):
                holder[key] = f"{find_inputs(file, self._job_folder).whole}:{name}"
        return settings

    def code_files(self) -> list[str]:
        return sorted({file for *_, (file, _) in _references(self.settings())})

    def code_digest(self) -> str:
        """New each time for an object from a script, since nothing can tell whether it still does what it did."""
        files = "".join(file_digest(Path(file)) for file in self.code_files())
        return files if self.custom is None else uuid.uuid4().hex

    def changed_to(self, settings: Settings) -> DTModel:
        """A model with these keys. An estimator from a script takes their `params`."""
        if not hasattr(self.custom, "set_params"):
            return DTModel(self.custom, job_folder=self._job_folder, **settings)
        from sklearn.base import clone

        params = {
            name: value for key in _CLASSIC_KEYS for name, value in settings.get(key, {}).get("params", {}).items()
        }
        try:
            return DTModel(clone(self.custom).set_params(**params))
        except ValueError as error:
            raise InputError(str(error)) from error

    def resolved(self, n_classes: int = 2, forms: Sequence[Form] = (), *, fill_output: bool = True) -> Settings:
        """The section with every default filled in. An architecture becomes its layers, if all forms get the same."""
        settings, backend = self.settings(), self._backend()
        if backend == "cdr":
            return {"backend": backend, **settings}
        if backend == "sklearn":
            if self.custom is not None:
                return {"backend": backend, "comment": f"Passed in memory: {self.custom!r}"}
            return {"backend": backend, **self._classic(settings, n_classes)[1]}
        from dt_core.neural.layers import fitting_data_format

        resolved = {"backend": backend, **settings}
        if self.custom is not None:
            return {**resolved, "comment": f"Built by {getattr(self.custom, '__name__', 'a function')}."}
        if "architecture" in settings:
            sized = [_layers_for(settings, form) for form in forms]
            if not sized or sized.count(sized[0]) < len(sized):
                return resolved
            resolved |= {"comment": f"The architecture {resolved.pop('architecture')}.", "layers": sized[0]}
            resolved["data_format"] = "channels_last"
        if "layers" not in resolved:
            return resolved
        layers = _completed(resolved["layers"], resolved, n_classes)
        if forms and "data_format" not in resolved:
            resolved["data_format"] = fitting_data_format(layers, forms[0])
        return resolved | ({"layers": layers} if fill_output else {})

    def learner(self, analysis: Settings, n_classes: int, forms: Sequence[Form] = ()) -> Learner:
        """Also checks all that can be checked without the data."""
        if self.is_network:
            return self._network(self.resolved(n_classes, forms, fill_output=False), analysis, n_classes)
        if self.is_cdr:
            from dt_core.cdr.recipe import Cdr

            return Cdr.of(self.settings(), analysis.get("ablate", []))
        if self.custom is None:
            return self._classic(self.settings(), n_classes)[0]
        from dt_core.linear.general import Estimator

        with located("model"):
            return Estimator(self.custom, classifies=n_classes > 0)

    def _backend(self) -> str:
        written, custom = self.as_written(), self.custom
        if hasattr(custom, "layers") or (inspect.isclass(custom) and hasattr(custom, "fit")):
            raise InputError("model: pass an estimator such as SVC(), or a function that builds a new Keras model.")
        if custom is not None and not (callable(custom) or hasattr(custom, "fit")):
            raise InputError(
                'model: pass an estimator, a function, or keys such as classifier={"classifier_type": "SVM"}.'
            )
        if sum([custom is not None, *(key in written for key in (*_CLASSIC_KEYS, *_NETWORK_KINDS, "formula"))]) != 1:
            raise InputError(
                'model: give either "classifier" or "regressor" (classic models), or one of "architecture", '
                '"layers" and "builder" (networks), or a "formula".'
            )
        backend = "sklearn" if written.keys() & _CLASSIC_KEYS or hasattr(custom, "fit") else "keras"
        backend = "cdr" if "formula" in written else backend
        if written.get("backend", backend) != backend:
            raise InputError(f'model.backend: this model needs "{backend}", not "{written["backend"]}". Leave it out.')
        for owner, keys, kind in (("keras", _NETWORK_KEYS, "networks"), ("cdr", _FORMULA_KEYS, "a formula")):
            if backend != owner and (unused := [key for key in keys if written.get(key)]):
                raise InputError(f"model: {listing(unused)} is for {kind}, and has no effect on this model. Remove it.")
        if "architecture" in written and written.get("data_format") == "channels_first":
            raise InputError("model.data_format: an architecture orders the axes itself. Remove this.")
        return backend

    @staticmethod
    def _classic(settings: Settings, n_classes: int) -> tuple[Learner, Settings]:
        role, target = ("classifier", "classify_over") if n_classes else ("regressor", "regress_over")
        if role not in settings:
            raise InputError(f'model: "{target}" needs a "{role}", such as {{"{role}_type": "ridge"}}.')
        with located(f"model.{role}"):
            learner, name, params = classic_learner(role, settings[role][f"{role}_type"], settings[role]["params"])
        return learner, {role: {f"{role}_type": name, "params": params}}

    def _network(self, settings: Settings, analysis: Settings, n_classes: int) -> Learner:
        from dt_core.neural.layers import build_network, call_builder, check_layers
        from dt_core.neural.network import Network
        from dt_core.neural.training import Schedule

        custom, options, paired = self.custom, settings["compile_options"], settings.get("paired", False)
        data_format = "channels_last" if "architecture" in settings else settings.get("data_format")
        blends = any(analysis["backend_options"]["augment"].get(key) for key in ("mixup", "label_smoothing"))
        misfits = {"regression": not n_classes, 'a "loss"': "loss" in options, "mixup or label smoothing": blends}
        misfits["batches under 4"] = analysis["backend_options"]["batch_size"] < 4
        if paired and any(misfits.values()):
            raise InputError(f"model.paired: this cannot go with {next(filter(misfits.get, misfits))}.")

        def build(form: Form, n_classes: int) -> Any:
            if custom is None and "builder" not in settings:
                return build_network(_completed(_layers_for(settings, form), settings, n_classes), form, data_format)
            function = custom or definition(*(split_reference(settings["builder"]) or ()))
            return call_builder(function, form.shape, n_classes, paired=paired)

        if "layers" in settings:
            check_layers(settings["layers"], data_format)
        schedule = Schedule(**analysis["backend_options"])
        return Network(build, options, schedule, paired=paired, tuning=analysis.get("transfer", {}))


def _references(settings: Settings) -> Iterator[tuple[Settings, str, tuple[str, str]]]:
    """Every "file.py:name", with the object and key that hold it."""
    for key, value in settings.items():
        if key in ("builder", "layer_type") and isinstance(value, str) and (reference := split_reference(value)):
            yield settings, key, reference
        for inner in value if isinstance(value, list) else [value]:
            yield from _references(inner) if isinstance(inner, dict) else ()


def _layers_for(settings: Settings, form: Form) -> list[LayerSpec]:
    with located("model.architecture"):
        return settings.get("layers") or ARCHITECTURES[settings["architecture"]](form)


def _completed(layers: list[LayerSpec], settings: Settings, n_classes: int) -> list[LayerSpec]:
    from dt_core.neural.layers import complete_layers

    return complete_layers(
        layers, n_classes, settings["compile_options"].get("loss"), paired=settings.get("paired", False)
    )
