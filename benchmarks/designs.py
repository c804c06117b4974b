"""Seeded generators of simulated studies: null designs that invite a leak, and sound ones with a planted effect.

Attributes get names that say nothing, and jobs have only the keys that a newcomer would write.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import savemat
from scipy.signal import lfilter

NAMES = ["animal", "scan", "site", "Durchgang", "tier", "cage", "batch", "sujet", "day", "dyad", "rig", "koe", "x7"]


@dataclass
class Study:
    samples: np.ndarray
    attributes: dict
    analysis: dict = field(default_factory=dict)
    in_path: str = ""  # an attribute that may name the files


def _noise(rng, n):
    return rng.standard_normal((n, int(np.exp(rng.uniform(np.log(8), np.log(400))))))


def _offsets(rng, samples, units):
    return np.exp(rng.uniform(np.log(0.1), np.log(3))) * rng.standard_normal((units.max() + 1, samples.shape[1]))[units]


def _drift(rng, samples):
    memory = rng.choice([0.7, 0.9, 0.97, 0.995])
    shocks = rng.standard_normal((len(samples) + 600, samples.shape[1]))
    return (
        np.exp(rng.uniform(np.log(0.3), np.log(4)))
        * lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[600:]
    )


def _sizes(rng, count, least, most):
    """Each row's unit. Half the time they are unequal."""
    return np.arange(count).repeat(rng.integers(least, most + 1, count if rng.random() < 0.5 else 1))


def _classes(rng, count):
    return rng.permutation(count) % (2 if count < 18 else rng.choice([2, 2, 3]))


def _coded(rng, units):
    codes = rng.permutation(units.max() + 1)[units]
    return codes + 1 if rng.random() < 0.5 else np.char.add("u", codes.astype(str))


def _shuffled(rng, study, chance=0.5):
    if rng.random() > chance:
        return study
    order = rng.permutation(len(study.samples))
    return Study(
        study.samples[order], {k: v[order] for k, v in study.attributes.items()}, study.analysis, study.in_path
    )


def one_label_per_unit(rng, names):
    units = _sizes(rng, rng.integers(12, 50), 3, 12)
    samples, labels = _noise(rng, len(units)), _classes(rng, units.max() + 1)[units]
    attributes = {"label": labels, names[0]: _coded(rng, units)}
    return _shuffled(rng, Study(samples + _offsets(rng, samples, units), attributes, in_path=names[0]))


def units_lean_to_a_label(rng, names):
    units = _sizes(rng, rng.integers(8, 30), 8, 25)
    leaning = rng.uniform(0.6, 0.95)
    labels = rng.random(len(units)) < np.where(units % 2, leaning, 1 - leaning)
    samples, attributes = _noise(rng, len(units)), {"label": labels.astype(int), names[0]: _coded(rng, units)}
    return _shuffled(rng, Study(samples + _offsets(rng, samples, units), attributes, in_path=names[0]))


def every_class_in_each_unit(rng, names):
    size, count = rng.choice([2, 4, 10, 30]), rng.integers(120, 300)
    units = np.arange(count // size).repeat(size)
    labels = np.concatenate([rng.permutation(size) % 2 for _ in range(count // size)])
    samples = _noise(rng, len(units))
    return _shuffled(
        rng, Study(samples + _offsets(rng, samples, units), {"label": labels, names[0]: _coded(rng, units)})
    )


def nested_units(rng, names):
    outer = _sizes(rng, rng.integers(12, 30), 2, 4)
    inner = _sizes(rng, len(outer), 3, 6)
    samples, owner = _noise(rng, len(inner)), outer if rng.random() < 0.6 else np.arange(len(outer))
    within = pd.Series(outer).groupby(outer).cumcount().to_numpy()[inner]
    numbering = _coded(rng, within if rng.random() < 0.4 else inner)
    attributes = {
        "label": _classes(rng, owner.max() + 1)[owner[inner]],
        names[0]: _coded(rng, outer[inner]),
        names[1]: numbering,
    }
    samples += _offsets(rng, samples, inner) + _offsets(rng, samples, outer[inner])
    return _shuffled(rng, Study(samples, attributes, {"group_by": names[1]} if rng.random() < 0.3 else {}))


def repeated_stimuli(rng, names):
    count, n_runs = rng.integers(12, 40), rng.integers(4, 9)
    stimuli, runs = np.concatenate([rng.permutation(count) for _ in range(n_runs)]), np.arange(n_runs).repeat(count)
    samples = _noise(rng, len(runs))
    samples += _offsets(rng, samples, stimuli) + _offsets(rng, samples, runs) / 3
    attributes = {"label": _classes(rng, count)[stimuli], names[0]: _coded(rng, stimuli), names[1]: runs}
    by_run = {"group_by": names[1], "xval_type": "leave_one_group_out"}
    return Study(samples, attributes, by_run if rng.random() < 0.5 else {})


def blocks_in_drift(rng, names):
    blocks = _sizes(rng, rng.integers(10, 50), 4, 16)
    count, samples = blocks.max() + 1, _noise(rng, len(blocks))
    attributes = {"label": (_classes(rng, count) if rng.random() < 0.7 else np.arange(count) % 2)[blocks]}
    if rng.random() < 0.3:
        attributes[names[0]] = _coded(rng, blocks)
    if rng.random() < 0.7:
        return Study(samples + _drift(rng, samples), attributes)
    attributes[names[1]] = 2.5 * np.arange(len(blocks))
    return _shuffled(rng, Study(samples + _drift(rng, samples), attributes), 1)


def sticky_labels_in_drift(rng, names):
    samples = _noise(rng, rng.integers(150, 600))
    labels = np.cumsum(rng.random(len(samples)) < rng.uniform(0.06, 0.45)) % 2
    return Study(samples + _drift(rng, samples), {"label": labels})


def unnamed_units(rng, names):
    units = _sizes(rng, rng.integers(16, 50), 4, 12)
    samples = _noise(rng, len(units))
    return Study(samples + _offsets(rng, samples, units), {"label": _classes(rng, units.max() + 1)[units]})


def one_class_after_the_other(rng, names):
    samples = _noise(rng, rng.integers(100, 400))
    return Study(samples + _drift(rng, samples), {"label": np.arange(len(samples)) * 2 // len(samples)})


NULL = [
    one_label_per_unit,
    units_lean_to_a_label,
    every_class_in_each_unit,
    nested_units,
    repeated_stimuli,
    blocks_in_drift,
    sticky_labels_in_drift,
    unnamed_units,
    one_class_after_the_other,
]


def _planted(rng, samples, labels):
    patterns = rng.standard_normal((labels.max() + 1, samples.shape[1]))
    return samples + rng.uniform(1.2, 2.5) * patterns[labels] / np.sqrt(samples.shape[1])


def _incidental(rng, labels, names):
    count = len(labels)
    slower = rng.normal(600 + 60 * labels, 100)
    return {
        "label": labels,
        "rt": slower.round(),
        "trial": np.arange(count),
        names[5]: rng.integers(rng.integers(2, 30), size=count),
    }


def independent_trials(rng, names):
    labels = _classes(rng, rng.integers(60, 400))
    labels = np.sort(labels) if rng.random() < 0.3 else labels
    return Study(_planted(rng, _noise(rng, len(labels)), labels), _incidental(rng, labels, names))


def random_order_in_drift(rng, names):
    labels = _classes(rng, rng.integers(120, 400))
    samples = _noise(rng, len(labels))
    samples, attributes = _planted(rng, samples + _drift(rng, samples) / 3, labels), _incidental(rng, labels, names)
    order = np.argsort(labels, kind="stable") if rng.random() < 0.3 else slice(None)
    return Study(samples[order], {name: values[order] for name, values in attributes.items()})


def independent_trials_in_blocks(rng, names):
    blocks = _sizes(rng, rng.integers(10, 40), 4, 12)
    labels = _classes(rng, blocks.max() + 1)[blocks]
    return Study(_planted(rng, _noise(rng, len(labels)), labels), {"label": labels, names[0]: _coded(rng, blocks)})


def blocks_with_runs_held_out(rng, names):
    n_runs, length = rng.integers(4, 10), rng.integers(4, 10)
    labels = np.concatenate([rng.permutation(6) % 2 for _ in range(n_runs)]).repeat(length)
    samples, rows = _noise(rng, len(labels)), np.arange(len(labels))
    attributes = {"label": labels, names[0]: rows // (6 * length), "onset": rows % (6 * length) // length * 16.0}
    by_run = {"group_by": names[0], "xval_type": "leave_one_group_out"}
    return Study(_planted(rng, samples + _drift(rng, samples) / 3, labels), attributes, by_run)


def patients_and_controls(rng, names):
    people = _sizes(rng, rng.integers(20, 60), 2, 8)
    count, samples = people.max() + 1, _noise(rng, len(people))
    labels = (_classes(rng, count) if rng.random() < 0.5 else np.arange(count) * 2 // count)[people]
    age, sex = rng.integers(20, 45, count)[people], rng.integers(2, size=count)[people]
    samples += _offsets(rng, samples, people) / 3 + np.outer(age / 25 + sex / 2, rng.normal(0, 0.5, samples.shape[1]))
    attributes = {"label": labels, names[0]: _coded(rng, people), "age": age, "sex": sex}
    return Study(_planted(rng, samples, labels), attributes, {"group_by": names[0]})


def units_with_random_labels(rng, names):
    units = _sizes(rng, rng.integers(4, 20), 15, 30)
    labels, samples = _classes(rng, len(units)), _noise(rng, len(units))
    samples = _planted(rng, samples + _offsets(rng, samples, units) / 3, labels)
    return Study(samples, {"label": labels, names[0]: _coded(rng, units)}, in_path=names[0])


SOUND = [
    independent_trials,
    random_order_in_drift,
    independent_trials_in_blocks,
    blocks_with_runs_held_out,
    patients_and_controls,
    units_with_random_labels,
]


def job_of(kinds, seed, folder):
    """The design's name, and its job. The data is written to the folder in one of the ways that labs keep it."""
    rng, kind = np.random.default_rng(seed), kinds[seed % len(kinds)]
    study = kind(rng, list(map(str, rng.permutation(NAMES))))
    model = {"classifier": {"classifier_type": str(rng.choice(["SVM", "ridge", "LDA"]))}}
    analysis = {"classify_over": "label", "xval_type": "kfold", "seed": seed, **study.analysis}
    output = {"output_location": str(folder), "output_file_types": []}
    data = {"loader_params": _written(study, rng.choice(["npz", "csv", "mat", "files"]), Path(folder))}
    return kind.__name__, {"data": data, "model": model, "analysis": analysis, "output": output}


def _written(study, form, folder):
    attributes = study.attributes | {"label": np.array(list("abc"))[study.attributes["label"]]}
    params = {"attributes": list(attributes), "samples": "X", "sample_axis": 0}
    if form == "csv":
        pd.DataFrame(study.samples).add_prefix("ch").assign(**attributes).to_csv(folder / "data.csv", index=False)
        return {"path": str(folder / "data.csv"), "attributes": list(attributes)}
    if form == "mat":
        savemat(
            folder / "data.mat",
            {"X": study.samples} | {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in attributes.items()},
        )
        return params | {"path": str(folder / "data.mat")}
    if form == "files" and study.in_path:
        units = attributes.pop(study.in_path)
        for unit in np.unique(units):
            np.savez(
                folder / f"of-{unit}.npz",
                X=study.samples[units == unit],
                **{k: v[units == unit] for k, v in attributes.items()},
            )
        return params | {"attributes": list(attributes), "path": str(folder / f"of-{{{study.in_path}}}.npz")}
    np.savez(folder / "data.npz", X=study.samples, **attributes)
    return params | {"path": str(folder / "data.npz")}
