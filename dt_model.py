"""DTModel: what is fitted, which also says what kind of analysis it is."""

import inspect
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dt_core.data.paths import find_inputs
from dt_core.data.user_code import references
from dt_core.errors import InputError, located
from dt_core.files import file_digest
from dt_core.job.schema import Settings, method_name, method_of_job
from dt_core.job.section import Section
from dt_core.methods import method_named
from dt_core.models.archive import read_description

_CLASSIC_KEYS = ("classifier", "regressor")
_CODE_KEYS = ("builder", "layer_type")


class DTModel(Section):
    """The keys of a job's `model` section, a scikit-learn estimator, or a function that builds a Keras model.

    The function is called for every fit as `build(input_shape, n_outputs)`, or with as many of the two as it
    takes. `input_shape` is that of one sample; `n_outputs` is the number of classes, or 1 in regression. If it
    compiles its model, that optimiser and loss are used.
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
        """A saved model. `code` lists the files that define any layers or steps of your own.

        A decoder's `predict` takes unscaled samples × the shape that it was trained on, in the same unit.
        """
        with located(path):
            description = read_description(Path(path))
            method = method_named(method_of_job(description["job"]))
            return method.load_model(Path(path), description, [code] if isinstance(code, str | Path) else code)

    @property
    def method(self) -> str:
        """The name of the kind of analysis that it is for, such as "decoding"."""
        custom = self.custom
        if hasattr(custom, "layers") or (inspect.isclass(custom) and hasattr(custom, "fit")):
            raise InputError("model: pass an estimator such as SVC(), or a function that builds a new Keras model.")
        if custom is not None and not (callable(custom) or hasattr(custom, "fit")):
            raise InputError(
                'model: pass an estimator, a function, or keys such as classifier={"classifier_type": "SVM"}.'
            )
        return method_name(self._given, has_object=custom is not None)

    def settings(self) -> Settings:
        """The validated keys, with defaults, and with the paths of the user's code made absolute."""
        settings = super().settings()
        for holder, key, (file, name) in references(settings, _CODE_KEYS):
            with located("model"):
                holder[key] = f"{find_inputs(file, self._job_folder).whole}:{name}"
        return settings

    def code_files(self) -> list[str]:
        """The absolute paths of the user's own builders and layers."""
        return sorted({file for *_, (file, _) in references(self.settings(), _CODE_KEYS)})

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
