"""Brings a store of format version 1 up to date. Its records are today's, but some had other names."""

import io
import json
import re
import zipfile

from dt_core.execution.store import Store
from dt_core.methods.decoding.model_tasks import InspectedFit, ModelRecord
from dt_core.methods.decoding.plan import DecodingPlan
from dt_core.models.archive import DESCRIPTION


def upgrade_store(plan: DecodingPlan, store: Store) -> None:
    names = store.stored()
    blocks = dict(name.removeprefix("map-").rsplit("-", 1) for name in names if name.startswith("map-"))
    for name in names:
        if "model" in name and not _has_the_plan_s_axes(plan, store, name):
            store.path_of(name).unlink()
        elif (new := _renamed(name, blocks)) != name:
            store.path_of(name).replace(store.path_of(new))


def _renamed(name: str, blocks: dict[str, str]) -> str:
    """`blocks` has where each block of places stops, which the name of its permutations lacked."""
    if match := re.fullmatch(r"map(null|every)-(\d+-\d+-\d+)-(\d+-\d+)", name):
        if match[2] not in blocks:
            return name
        name = f"map{match[1]}-{match[2]}-{blocks[match[2]]}-{match[3]}"
    return re.sub(r"^(map)?every-(.*)", r"\1null-\2-exhaustive", name).removesuffix("-")


def _has_the_plan_s_axes(plan: DecodingPlan, store: Store, name: str) -> bool:
    """A saved model holds the axes, and version 1 kept it when they were corrected."""
    record = store.load(name, ModelRecord) if name.startswith("model") else store.load(name, InspectedFit)
    if record is None:
        return False
    with zipfile.ZipFile(io.BytesIO(record.archive.tobytes())) as archive:
        saved = json.loads(archive.read(DESCRIPTION))["axes"]
    return saved == {
        key: value
        for key, value in plan.loops[record.loop].part.layout.axes.as_json().items()
        if key not in ("form_codes", "sensors", "frequencies")
    }
