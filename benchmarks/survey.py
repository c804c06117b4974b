"""Every feature beside the plain way to do it, in shapes that nothing was tuned to. Data is simulated.

`python benchmarks/survey.py [--commands] [NAME...]` prints a table for each part; a NAME is a part or one of its rows.

A cell is our time through the library, and how many times faster that is than the plain way, whose libraries are
imported and whose workers are started. With `--commands`, both sides are whole programs that start from files, and
ours also writes every table and the report.
"""

import json
import sys
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path

import survey_loaders
import survey_maps
import survey_models
from harness import ROOT, Contest, measured, timed

PARTS = {"models": survey_models, "maps": survey_maps, "loaders": survey_loaders}


def _through_library(contest: Contest) -> tuple[float, float]:
    from dt_analysis import DTAnalysis
    from dt_data import DTData
    from dt_model import DTModel

    job = contest.job
    if "model" in job:
        analysis = DTAnalysis(DTData(**job["data"]), DTModel(**job["model"]), **job["analysis"])
        analysis.plan()  # reads the files, which the plain way is spared too
        ours = _settled(lambda: analysis.run().summary)
    else:
        ours = _settled(lambda: next(DTData(**job["data"]).parts(None)).matrix())
    return ours, _settled(contest.plain) * contest.scale


def _settled(function) -> float:
    """A quick call is repeated, since the first may pay for imports."""
    seconds = timed(function)[0]
    return seconds if seconds > 3 else min(seconds, timed(function, 3 if seconds < 0.3 else 1)[0])


def _as_commands(contest: Contest, place: list[str]) -> tuple[float, float]:
    Path("job.json").write_text(json.dumps(contest.job))
    ours = measured([sys.executable, str(ROOT / "delineate.py"), "job.json", "--quiet"], ".")[0]
    whole = measured([sys.executable, str(Path(__file__).resolve()), "--plain", *place], ".")[0]
    return ours, whole + float(Path("remaining_seconds").read_text())


def _cell(part: str, row: str, shape: str, commands: bool) -> str:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        PARTS[part].write(row, shape)
        contest = PARTS[part].contest(row, shape)
        if contest is None:
            return ""
        ours, theirs = _as_commands(contest, [part, row, shape]) if commands else _through_library(contest)
    ratio = theirs / ours
    return f"{ours:.{2 if ours < 10 else 3}g} s, {ratio:,.{int(ratio < 10)}f}×"


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore")
    if words[:1] == ["--plain"]:
        contest, remaining = PARTS[words[1]].contest(*words[2:]), 0
        contest.plain()
        if contest.scale > 1:  # the rest is scaled from a second share, which has no workers to start
            remaining = timed(contest.plain)[0] * (contest.scale - 2)
        Path("remaining_seconds").write_text(str(remaining))
        return
    commands, names = "--commands" in words, [word for word in words if word != "--commands"]
    for part, module in PARTS.items():
        rows = [row for row in module.ROWS if not names or {part, row} & set(names)]
        if rows and not (commands and module is survey_loaders):
            print(f"\n| | {' | '.join(module.SHAPES)} |\n" + "|---" * (1 + len(module.SHAPES)) + "|")
            for row in rows:
                cells = (_cell(part, row, shape, commands) for shape in module.SHAPES)
                print(f"| {row} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
