"""Opens the scikit-learn model in a .skops archive, bringing one that scikit-learn 1.9 wrote up to date."""

import inspect
import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import skops.io
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF

from dt_core.errors import InputError, listing

type Node = dict[str, Any]  # of the archive's schema.json


def load_estimator(path: Path) -> Any:
    content = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    schema = json.loads(members["schema.json"])
    types = skops.io.get_untrusted_types(data=content)
    if foreign := [name for name in types if not name.startswith("sklearn.")]:
        raise InputError(
            f"it holds {listing(foreign)}, which is not scikit-learn's. If you trust it, use skops.io.load."
        )
    if any(_version(node).startswith("1.9.") for node in _nodes(schema)):
        content = _from_version_1_9(schema, members)
        types = skops.io.get_untrusted_types(data=content)
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return skops.io.loads(content, trusted=types)


def _nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, dict):
        if "__loader__" in value:
            yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _nodes(inner)


def _version(node: Node) -> str:
    """Of the scikit-learn that made an estimator. Empty for any other node."""
    state = node["content"].get("content") if node["__loader__"] == "ObjectNode" and "content" in node else None
    return json.loads(state["_sklearn_version"]["content"]) if state and "_sklearn_version" in state else ""


def _from_version_1_9(schema: Node, members: dict[str, bytes]) -> bytes:
    for node in list(_nodes(schema)):
        if node["__loader__"] == "TreeNode":
            _mark_splits_as_numeric(node, members)
        elif _version(node):
            _complete_estimator(node)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in (members | {"schema.json": json.dumps(schema).encode()}).items():
            archive.writestr(name, member)
    return content.getvalue()


def _mark_splits_as_numeric(tree: Node, members: dict[str, bytes]) -> None:
    """Since 1.10 a tree can split on categories, and says for each feature and each node whether it does."""
    arguments, file = tree["__reduce__"]["args"]["content"], tree["content"]["content"]["nodes"]["file"]
    old = np.load(io.BytesIO(members[file]))
    nodes = np.zeros(len(old), NODE_DTYPE)
    for field in old.dtype.names:
        nodes[field] = old[field]
    nodes["split_kind"][nodes["left_child"] == TREE_LEAF] = -1
    n_categories = np.full(int(arguments[0]["content"]), -1, np.intp)
    for name, array in ((file, nodes), (f"categories-{file}", n_categories)):
        np.save(saved := io.BytesIO(), array)
        members[name] = saved.getvalue()
    arguments.append(arguments[1] | {"file": f"categories-{file}", "__id__": None})


def _complete_estimator(estimator: Node) -> None:
    if estimator["__module__"] == "sklearn.linear_model._passive_aggressive":  # now a setting of SGD
        estimator["__module__"] = "sklearn.linear_model._stochastic_gradient"
        estimator["__class__"] = estimator["__class__"].replace("PassiveAggressive", "SGD")
    parameters = inspect.signature(getattr(import_module(estimator["__module__"]), estimator["__class__"])).parameters
    state = estimator["content"]
    added = {name: parameter.default for name, parameter in parameters.items() if name not in state["content"]}
    if "categorical_features" in added:
        added |= {"is_categorical_": None, "_preprocessor": None}
    for name, value in added.items():
        state["content"][name] = state["content"]["_sklearn_version"] | {"content": json.dumps(value), "__id__": None}
        state["key_types"]["content"].append(state["key_types"]["content"][0])
