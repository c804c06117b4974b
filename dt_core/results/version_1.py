"""Reads results and stores of format version 1, which recorded less than today's."""

import filecmp
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dt_core.execution.store import Manifest
from dt_core.job.schema import Settings
from dt_core.outputs.output import Output
from dt_core.results.result import Result


def with_facts(metadata: pd.DataFrame, job: Settings) -> pd.DataFrame:
    """Version 1 had these facts only within sentences."""
    values = dict(metadata.itertuples(index=False))
    if values.get("format_version") != "1":
        return metadata
    facts = {}
    if "loop_0_permutations" in values:
        facts["permutations"], facts["permuted"] = values["loop_0_permutations"].split(": ", 1)
    if look := re.search(r"This is look (\d+) at", " ".join(metadata["value"])):
        facts["holdout_look"] = look[1]
    if architecture := re.fullmatch(r"The architecture (\w+)\.", job.get("model", {}).get("comment", "")):
        facts["model"] = architecture[1]
    return pd.concat([metadata, pd.DataFrame(list(facts.items()), columns=metadata.columns)], ignore_index=True)


def upgraded(manifest: Manifest, axes: list[str]) -> Manifest:
    """It did not record the axes. They are taken to be today's, and `are_up_to_date` then checks its files."""
    if manifest.format_version > 1:
        return manifest
    extent = {key: value for key, value in manifest.extent.items() if value is not None}
    return replace(manifest, identity=manifest.identity | {"axes": axes, "algorithm": 1}, extent=extent)


def are_up_to_date(outputs: dict[Path, Output], result: Result) -> bool:
    """Whether the files that exist are what the same records give with today's axes."""
    with tempfile.TemporaryDirectory() as folder:
        for path, output in outputs.items():
            if path.exists() and output.name != ("metadata.tsv",):
                output.write(result, fresh := Path(folder, path.name))
                if not filecmp.cmp(path, fresh, shallow=False):
                    return False
    return True
