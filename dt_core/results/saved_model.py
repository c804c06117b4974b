"""A trained model with its scaling, steps and class names, in one file that holds no pickle.

The file is an ordinary .keras or .skops archive with two more members: delineate.json and delineate.npz.
"""

import io
import json
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from dt_core.data.dataset import Axes, attribute_table
from dt_core.data.parts import Layout
from dt_core.errors import InputError, listing, located, shape_text
from dt_core.files import whole_file
from dt_core.learner import Prediction
from dt_core.linear.rules import LinearRule
from dt_core.preprocessing.transforms import TRANSFORMS, Levels, Transform, apply_all, confound_matrix

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class SavedModel:
    model: Any  # a LinearRule, a scikit-learn estimator or a Keras model
    classes: tuple[Any, ...]
    layout: Layout
    transforms: list[Transform]  # scaling and the other steps, in order
    confound_levels: Levels
    job: dict[str, Any]

    def predict(self, samples: Any, attributes: Any = None) -> np.ndarray:
        """Each sample's class or value. Samples are unscaled; `attributes` has any confounds."""
        predicted = self._apply(samples, attributes).labels
        return np.array(self.classes)[predicted] if self.classes else predicted

    def scores(self, samples: Any, attributes: Any = None) -> np.ndarray:
        """Samples × classes, as in the predictions table."""
        return self._apply(samples, attributes).scores

    def _apply(self, samples: Any, attributes: Any) -> Prediction:
        samples = np.asarray(samples, float)
        if samples.shape[1:] != self.layout.shape:
            raise InputError(
                f"the model takes samples × {shape_text(self.layout.shape)}, but got {shape_text(samples.shape)}."
            )
        with located("the model removes confounds, and needs them in `attributes`"):
            confounds = confound_matrix(attribute_table(attributes, samples.shape), self.confound_levels)
        matrix = apply_all(self.transforms, self.layout.columns(samples.reshape(len(samples), -1)), confounds)
        if not np.isfinite(matrix).all():
            raise InputError("the samples have NaN or infinite values in features that the model uses.")
        if isinstance(self.model, LinearRule):
            return self.model.apply(matrix)
        if self.job["model"]["backend"] == "keras":
            from dt_core.neural.objective import Objective

            objective = Objective(self.model, len(self.classes), self.job["model"]["compile_options"].get("loss"))
            inputs = matrix if len(self.model.input_shape) == 2 else self.layout.for_network(matrix)
            return objective.prediction(self.model.predict(inputs, verbose=0))
        from dt_core.linear.general import FittedEstimator

        return FittedEstimator(self.model).apply(matrix)

    def save(self, path: Path) -> None:
        description = {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "sample_shape": self.layout.shape,
            "axes": self.layout.axes.names,
            "features": self.layout.axes.features,
            "transforms": [type(transform).__name__ for transform in self.transforms],
            "confounds": self.confound_levels,
            "job": self.job,
        }
        arrays = io.BytesIO()
        kept: dict[str, Any] = {} if self.layout.kept is None else {"kept": self.layout.kept}
        fitted = {f"{n}.{key}": value for n, step in enumerate(self.transforms) for key, value in vars(step).items()}
        np.savez(arrays, **fitted, **kept)
        with whole_file(path) as partial:
            if path.suffix == ".keras":
                self.model.save(partial)
            else:
                import skops.io

                skops.io.dump(_rule_fields(self.model) if isinstance(self.model, LinearRule) else self.model, partial)
            with zipfile.ZipFile(partial, "a") as archive:
                archive.writestr("delineate.json", json.dumps(description, default=repr))
                archive.writestr("delineate.npz", arrays.getvalue())


def _rule_fields(rule: LinearRule) -> dict[str, Any]:
    return {"weights": rule.weights, "intercept": rule.intercept, "link": rule.link}


def load_saved_model(path: Path) -> SavedModel:
    with located(path):
        try:
            with zipfile.ZipFile(path) as archive:
                description = json.loads(archive.read("delineate.json"))
                if description["format_version"] > FORMAT_VERSION:
                    raise InputError("this model was saved by a newer toolbox. Upgrade to open it.")
                arrays = dict(np.load(io.BytesIO(archive.read("delineate.npz"))))
        except (OSError, zipfile.BadZipFile, KeyError) as error:
            raise InputError(f"this is not a model that the toolbox saved ({error}).") from error
        names, features = (description[key] and tuple(description[key]) for key in ("axes", "features"))
        return SavedModel(
            _load_network(path) if description["job"]["model"]["backend"] == "keras" else _load_classic(path),
            tuple(description["classes"]),
            Layout(tuple(description["sample_shape"]), arrays.get("kept"), Axes(names=names, features=features)),
            [
                TRANSFORMS[kind](*(arrays[f"{number}.{field.name}"] for field in fields(TRANSFORMS[kind])))
                for number, kind in enumerate(description["transforms"])
            ],
            description["confounds"],
            description["job"],
        )


def _load_network(path: Path) -> Any:
    from dt_core.neural.layers import explaining_keras, keras

    with explaining_keras():
        return keras.saving.load_model(path, compile=False, safe_mode=True)


def _load_classic(path: Path) -> Any:
    import skops.io

    types = skops.io.get_untrusted_types(file=path)
    if foreign := [name for name in types if not name.startswith("sklearn.")]:
        raise InputError(
            f"it holds {listing(foreign)}, which is not scikit-learn's. If you trust it, use skops.io.load."
        )
    model = skops.io.load(path, trusted=types)
    return LinearRule(**model) if isinstance(model, dict) else model
