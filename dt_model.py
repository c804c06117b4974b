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


class DTModel(Section):
    """The keys of a job's `model` section, a scikit-learn classifier, or a function that builds a Keras model.

    The function is called for every fit as `build(input_shape, n_classes)`, or with as many of the two as it
    takes. If it compiles its model, that optimiser and loss are used.
    """

    section = "model"
    companions = ("custom",)

    def __init__(self, custom: Any = None, /, **settings: Any) -> None:
        if hasattr(settings.get("classifier"), "fit"):
            custom = settings.pop("classifier")
        super().__init__(settings)
        self.custom = custom

    @staticmethod
    def load(path: str | Path) -> SavedModel:
        """A `trained_model` file. Its `predict` takes unscaled samples and gives class names."""
        return load_saved_model(Path(path))

    def resolved(self, n_classes: int = 2, shape: tuple[int, ...] | None = None) -> Settings:
        """The section with every default filled in, for samples of this shape."""
        settings, backend = self.settings(), self._backend()
        if backend == "sklearn":
            if self.custom is not None:
                return {"backend": backend, "comment": f"Passed in memory: {self.custom!r}"}
            return {"backend": backend, "classifier": self._classic(settings)[1]}
        from dt_core.neural.layers import complete_layers, fitting_data_format

        resolved = {"backend": backend, **settings}
        if self.custom is not None:
            return {**resolved, "comment": f"Built by {getattr(self.custom, '__name__', 'a function')}."}
        resolved["layers"] = complete_layers(settings["layers"], n_classes, settings["compile_options"].get("loss"))
        if shape and "data_format" not in resolved:
            resolved["data_format"] = fitting_data_format(resolved["layers"], shape)
        return resolved

    def learner(self, backend_options: Settings, resolved: Settings | None = None) -> Learner:
        """Also checks all that can be checked without the data."""
        settings = resolved or self.settings()
        if self._backend() == "keras":
            return self._network(settings, backend_options)
        if self.custom is None:
            return self._classic(settings)[0]
        from dt_core.linear.general import Estimator

        return Estimator(self.custom)

    def _backend(self) -> str:
        written = self.as_written()
        if hasattr(self.custom, "layers"):
            raise InputError("model: every fit needs a new network. Pass the function that builds it, not the model.")
        if self.custom is not None and not (callable(self.custom) or hasattr(self.custom, "fit")):
            raise InputError(
                'model: pass a classifier, a function, or keywords such as classifier={"classifier_type": "SVM"}.'
            )
        if sum([self.custom is not None, "classifier" in written, "layers" in written]) != 1:
            raise InputError('model: give either "classifier" (a classic model) or "layers" (a network).')
        backend = "sklearn" if "classifier" in written or hasattr(self.custom, "fit") else "keras"
        if written.get("backend", backend) != backend:
            raise InputError(f'model.backend: this model needs "{backend}", not "{written["backend"]}". Leave it out.')
        if backend == "sklearn" and (unused := [key for key in _NETWORK_KEYS if written.get(key)]):
            raise InputError(f"model: {listing(unused)} is for networks, and has no effect on a classifier. Remove it.")
        return backend

    @staticmethod
    def _classic(settings: Settings) -> tuple[Learner, Settings]:
        with located("model.classifier"):
            return classic_learner(settings["classifier"]["classifier_type"], settings["classifier"]["params"])

    def _network(self, settings: Settings, backend_options: Settings) -> Learner:
        from dt_core.neural.layers import build_network, check_layers, complete_layers
        from dt_core.neural.network import Network
        from dt_core.neural.training import Schedule

        custom, options, data_format = self.custom, settings["compile_options"], settings.get("data_format")

        def build(shape: tuple[int, ...], n_classes: int) -> Any:
            if custom is not None:
                return custom(*(shape, n_classes)[: len(inspect.signature(custom).parameters)])
            return build_network(
                complete_layers(settings["layers"], n_classes, options.get("loss")), shape, data_format
            )

        if custom is None:
            check_layers(settings["layers"], data_format)
        return Network(build, options, Schedule(**backend_options))
