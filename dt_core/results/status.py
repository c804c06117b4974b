"""The `status` command's table: how far each job in a results folder has got."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from dt_core.errors import InputError, listing
from dt_core.execution.store import Store


def status_table(folder: Path) -> pd.DataFrame:
    stores = Store.all_in(folder)
    if not stores:
        raise InputError(f"{folder}: no job has been started with this output folder.")
    return pd.DataFrame(
        [(store.folder.name, *_status(store, folder)) for store in stores], columns=["result", "state", "tasks", "note"]
    )


def _status(store: Store, folder: Path) -> tuple[str, str, str]:
    manifest, runs = store.manifest(), []
    with suppress(OSError), store.lock():  # someone else's folder may be read-only
        runs = store.runs_under_way()
    tasks = f"{len(store.stored().intersection(manifest.tasks))}/{len(manifest.tasks)}" if manifest else ""
    if runs:
        return "running", tasks, listing(runs) if runs[0].startswith("shard") else ""
    if failure := store.failure():
        return "failed", tasks, " ".join(failure.split())
    if manifest and (folder / f"{store.folder.name}_summary.tsv").exists():
        return "done", tasks, ""
    return "stopped", tasks, "run the same command, or the missing shards, to go on"
