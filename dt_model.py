"""DTModel: a recipe for a fresh model on one backend."""

import inspect
from pathlib import Path
from typing import Any

from dt_core.errors import InputError, listing, located
from dt_core.job.schema import Settings
from dt_core.job.section import Section
from dt_core.learner import Learner
from dt_core.linear.catalogue import classic_learner
from dt_core.results.saved_model import SavedModel, load_saved_model

_NETWORK_KEYS = ("layers", "compile_options", "data_format")
_CLASSIC_KEYS = ("classifier", "regressor")


class DTModel(Section):
    """The keys of a job's `model` section, a scikit-learn estimator, or a function that builds a Keras model.

    The function is called for every fit as `build(input_shape, n_outputs)`, or with as many of the two as it
    takes. If it compiles its model, that optimiser and loss are used.

    Throughout, `n_classes` is 0 for regression.
    """

    section = "model"
    companions = ("custom",)

    def __init__(self, custom: Any = None, /, **settings: Any) -> None:
        for key in _CLASSIC_KEYS:
            if hasattr(settings.get(key), "fit"):
                custom = settings.pop(key)
        super().__init__(settings)
        self.custom = custom

    @staticmethod
    def load(path: str | Path) -> SavedModel:
        """A `trained_model` file. Its `predict` takes unscaled samples."""
        return load_saved_model(Path(path))

    def changed_to(self, settings: Settings) -> "DTModel":
        """A model with these keys. An estimator from a script takes their `params`."""
        if not hasattr(self.custom, "set_params"):
            return DTModel(self.custom, **settings)
        from sklearn.base import clone

        params = {
            name: value for key in _CLASSIC_KEYS for name, value in settings.get(key, {}).get("params", {}).items()
        }
        try:
            return DTModel(clone(self.custom).set_params(**params))
        except ValueError as error:
            raise InputError(str(error)) from error

    def resolved(
        self, n_classes: int = 2, shape: tuple[int, ...] | None = None, *, fill_output: bool = True
    ) -> Settings:
        """The section with every default filled in, for samples of this shape."""
        settings, backend = self.settings(), self._backend()
        if backend == "sklearn":
            if self.custom is not None:
                return {"backend": backend, "comment": f"Passed in memory: {self.custom!r}"}
            return {"backend": backend, **self._classic(settings, n_classes)[1]}
        from dt_core.neural.layers import complete_layers, fitting_data_format

        resolved = {"backend": backend, **settings}
        if self.custom is not None:
            return {**resolved, "comment": f"Built by {getattr(self.custom, '__name__', 'a function')}."}
        layers = complete_layers(settings["layers"], n_classes, settings["compile_options"].get("loss"))
        if shape and "data_format" not in resolved:
            resolved["data_format"] = fitting_data_format(layers, shape)
        return resolved | ({"layers": layers} if fill_output else {})

    def learner(self, backend_options: Settings, n_classes: int, shape: tuple[int, ...] | None = None) -> Learner:
        """Also checks all that can be checked without the data."""
        if self._backend() == "keras":
            return self._network(self.resolved(n_classes, shape, fill_output=False), backend_options)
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
        if sum([custom is not None, *(key in written for key in (*_CLASSIC_KEYS, "layers"))]) != 1:
            raise InputError(
                'model: give either "classifier" or "regressor" (classic models), or "layers" (a network).'
            )
        backend = "sklearn" if written.keys() & _CLASSIC_KEYS or hasattr(custom, "fit") else "keras"
        if written.get("backend", backend) != backend:
            raise InputError(f'model.backend: this model needs "{backend}", not "{written["backend"]}". Leave it out.')
        if backend == "sklearn" and (unused := [key for key in _NETWORK_KEYS if written.get(key)]):
            raise InputError(
                f"model: {listing(unused)} is for networks, and has no effect on a classic model. Remove it."
            )
        return backend

    @staticmethod
    def _classic(settings: Settings, n_classes: int) -> tuple[Learner, Settings]:
        role, target = ("classifier", "classify_over") if n_classes else ("regressor", "regress_over")
        if role not in settings:
            raise InputError(f'model: "{target}" needs a "{role}", such as {{"{role}_type": "ridge"}}.')
        with located(f"model.{role}"):
            learner, name, params = classic_learner(role, settings[role][f"{role}_type"], settings[role]["params"])
        return learner, {role: {f"{role}_type": name, "params": params}}

    def _network(self, settings: Settings, backend_options: Settings) -> Learner:
        from dt_core.neural.layers import build_network, check_layers, complete_layers
        from dt_core.neural.network import Network
        from dt_core.neural.training import Schedule

        custom, options, data_format = self.custom, settings["compile_options"], settings.get("data_format")

        def build(shape: tuple[int, ...], n_classes: int) -> Any:
            if custom is not None:
                return custom(*(shape, n_classes or 1)[: len(inspect.signature(custom).parameters)])
            return build_network(
                complete_layers(settings["layers"], n_classes, options.get("loss")), shape, data_format
            )

        if custom is None:
            check_layers(settings["layers"], data_format)
        return Network(build, options, Schedule(**backend_options))
