"""Copies the sample jobs and data to where the user works."""

import shutil
from pathlib import Path

from dt_core.shipped import shipped_folder


def copy_samples(destination: Path) -> tuple[int, int]:
    """Copy the sample jobs and data. Returns how many files were copied, and how many were there already."""
    copied = kept = 0
    for name in ("sample_jobs", "sample_data"):
        source = shipped_folder(name)
        for file in source.rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                target = destination / name / file.relative_to(source)
                if target.exists():
                    kept += 1
                else:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, target)
                    copied += 1
    return copied, kept
