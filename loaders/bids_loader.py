"""A BIDS folder, raw or with derivatives. This finds each recording's files, and another loader reads them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dt_core.data.bids import entities_of, participants, recordings_in, sidecars
from dt_core.data.loading import find_loader, loader_for
from dt_core.data.selection import value_key
from dt_core.data.sources import Source, typed_fields
from dt_core.errors import InputError, Notes, listing, located, require_known, unknown
from dt_core.names import as_list, natural_key

_FIELDS = {"sub": "subject", "ses": "session", "task": "task", "acq": "acquisition", "dir": "direction", "run": "run"}
_USUAL_SPACE = "MNI152NLin2009cAsym"


def load_bids(
    root: str,
    task: str | Sequence[str] | None = None,
    derivatives: str | bool | None = None,
    space: str | None = None,
    subjects: str | int | Sequence[str | int] | None = None,
    confounds: str | Mapping[str, Any] | None = None,
    exclude: str | Sequence[str] | None = None,
    **options: Any,
) -> list[Source]:
    """A call of another loader for each recording. `options` are that loader's."""
    raw, folder = _folders(Path(root), derivatives)
    files = recordings_in(folder, derived=folder != raw)
    if not files:
        raise InputError(f"{folder} has no sub-* folder with fMRI, EEG or MEG recordings in it.")
    everywhere = _without(_having(_having(files, "task", task, one=True), "sub", subjects), exclude)
    files = _in_space(everywhere, space)
    notes = _about(files, [*everywhere, *recordings_in(raw, derived=False)], subjects, exclude)
    by_run = defaultdict(list)
    for file in files:
        by_run[tuple(entities_of(file).get(key, "1") for key in _FIELDS)].append(file)
    columns = dict(zip(_FIELDS.values(), zip(*by_run, strict=True), strict=True))
    names = [name for name, values in columns.items() if name == "subject" or len(set(values)) > 1]
    all_fields = [{name: value_key(own[list(columns).index(name)]) for name in names} for own in by_run]
    people, sources = participants(raw), []
    unlisted = dict.fromkeys(next(iter(people.values()), ()), float("nan"))
    if people and (missing := dict.fromkeys(own["subject"] for own in all_fields if own["subject"] not in people)):
        notes[f"participants.tsv has no row for subject {listing(missing)}."] = True
    for fields, typed, own in zip(all_fields, typed_fields(all_fields), by_run.values(), strict=True):
        beside = raw / own[0].relative_to(folder)
        loader, params = _call(own, sidecars(beside, ".tsv", "events")[-1:], confounds)
        if loader.name == "nifti" and "mask" not in options:
            runs = [file for file in files if entities_of(file)["sub"] == entities_of(own[0])["sub"]]
            params["mask"] = [str(mask) for file in runs for mask in _derived(file, "desc-brain_mask.nii*")] or None
        require_known(f"parameter of the {loader.name} loader", options, loader.parameters()[1:])
        params |= options
        named = [params.get("events"), *as_list(params.get("mask")), params.get("confounds", {}).get("path")]
        inputs = (*own, *(Path(name) for name in named if isinstance(name, str) and Path(name).is_file()))
        sources.append(Source(typed, params, inputs, loader, people.get(fields["subject"], unlisted), notes))
    return sources


def _folders(root: Path, derivatives: str | bool | None) -> tuple[Path, Path]:
    """That of the events, and that of the recordings."""
    if root.parent.name == "derivatives":
        return root.parents[1], root
    if isinstance(derivatives, str):
        places = [root / "derivatives" / derivatives, root / derivatives, root.parent / derivatives]
        if not (found := [place for place in places if place.is_dir()]):
            raise InputError(f"cannot find the derivatives. Looked for {listing(dict.fromkeys(places))}.")
        return root, found[0]
    found = (
        []
        if derivatives is False
        else [each for each in root.glob("derivatives/fmriprep*", case_sensitive=False) if each.is_dir()]
    )
    if len(found) > 1 or (derivatives and not found):
        raise InputError(
            f'name the "derivatives". There are: {listing(each.name for each in root.glob("derivatives/*"))}.'
        )
    return root, found[0] if found else root


def _having(files: list[Path], key: str, wanted: Any, *, one: bool = False) -> list[Path]:
    values = [value_key(entities_of(file).get(key, "")) for file in files]
    known = sorted(set(values), key=natural_key)
    if wanted is None:
        if one and len(known) > 1:
            raise InputError(f'say which "{_FIELDS[key]}": {listing(known)}.')
        return files
    kept = [value_key(str(each).removeprefix(f"{key}-")) for each in (wanted if isinstance(wanted, list) else [wanted])]
    require_known(_FIELDS[key], kept, known)
    return [file for file, value in zip(files, values, strict=True) if value in kept]


def _is_named(file: Path, names: str | Sequence[str] | None) -> list[bool]:
    """For each name such as sub-08_run-2, whether the file has all its parts."""
    own = {(key, value_key(value)) for key, value in entities_of(file).items()}
    parts = ((part.partition("-") for part in name.split("_")) for name in as_list(names))
    return [{(key, value_key(value)) for key, _, value in each} <= own for each in parts]


def _without(files: list[Path], exclude: str | Sequence[str] | None) -> list[Path]:
    named = [_is_named(file, exclude) for file in files]
    for name, found in zip(as_list(exclude), zip(*named, strict=True), strict=True):
        if not any(found):
            raise InputError(f'"exclude" has {name}, but no recording is called that. Write it like sub-08_run-2.')
    if all(map(any, named)):
        raise InputError('"exclude" leaves no recording.')
    return [file for file, found in zip(files, named, strict=True) if not any(found)]


def _run_name(file: Path) -> str:
    return "_".join(f"{key}-{value}" for key, value in entities_of(file).items() if key in _FIELDS)


def _about(files: list[Path], others: list[Path], subjects: Any, exclude: str | Sequence[str] | None) -> Notes:
    """Which files are read, and which recordings of the same task have no such file."""
    notes, found = {}, set(map(_run_name, files))
    if "space" in entities_of(files[0]):
        notes[f"The images are those in {_space_of(files[0])} space."] = False
    tasks, people = ({entities_of(file).get(key) for file in files} for key in ("task", "sub"))
    lost = [
        _run_name(file)
        for file in others
        if entities_of(file).get("task") in tasks
        and ("_bold." in file.name) == ("_bold." in files[0].name)
        and (subjects is None or entities_of(file)["sub"] in people)
        and not (_run_name(file) in found or any(_is_named(file, exclude)))
    ]
    if lost:
        notes[f"Left out for want of a file like the others': {listing(dict.fromkeys(lost), 12)}."] = True
    return notes


def _space_of(file: Path) -> str:
    own = entities_of(file)
    return "_".join(
        [own.get("space", "native"), *(f"{key}-{own[key]}" for key in ("cohort", "res", "den") if key in own)]
    )


def _in_space(files: list[Path], space: str | None) -> list[Path]:
    known = sorted({_space_of(file) for file in files})
    wanted = space or (_USUAL_SPACE if len(known) > 1 else known[0])
    fitting = [wanted] if wanted in known else [each for each in known if each.startswith(f"{wanted}_")]
    if space and not fitting:
        raise unknown("space", space, known)
    if len(fitting) != 1:
        raise InputError(f'say which "space": {listing(fitting or known)}.')
    return [file for file in files if _space_of(file) == fitting[0]]


def _derived(image: Path, ending: str) -> list[Path]:
    """The files beside an image that belong to it, and have this ending."""
    own = entities_of(image).items()
    return [
        file
        for file in sorted(image.parent.glob(f"*_{ending}"))
        if {item for item in entities_of(file).items() if item[0] != "desc"} <= own
        and ("mask" not in ending or _space_of(file) == _space_of(image))
    ]


def _call(files: list[Path], events: list[Path], confounds: Any) -> tuple[Any, dict[str, Any]]:
    loader = find_loader(loader_for(files[0].name), Path())
    if len(files) != len({entities_of(file).get("hemi") for file in files}):
        raise InputError(f"{listing((file.name for file in files), 4)} are all one run. Use the {loader.name} loader.")
    params: dict[str, Any] = {loader.parameters()[0]: list(map(str, files)) if len(files) > 1 else str(files[0])}
    if events and "_epo." not in files[0].name:
        params["events"] = str(events[0])
    if confounds is not None:
        with located("confounds"):
            params["confounds"] = _confounds(files[0], confounds)
    elif found := _derived(files[0], "desc-confounds_*.tsv"):  # for the volumes to censor
        params["confounds"] = {"path": str(found[0]), "columns": []}
    return loader, params


def _confounds(image: Path, confounds: Any) -> dict[str, Any]:
    spec = (
        {} if confounds == "motion" else dict(confounds) if isinstance(confounds, Mapping) else {"strategy": confounds}
    )
    if "strategy" in spec:
        return spec
    if not (found := _derived(image, "desc-confounds_*.tsv")):
        raise InputError(f"there is no table of confounds beside {image}.")
    return spec | {"path": str(found[0])}
