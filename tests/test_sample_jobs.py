import pytest
from support import ROOT

from dt_job import DTJob


@pytest.mark.parametrize("job", sorted((ROOT / "sample_jobs").glob("*.json")), ids=lambda path: path.stem)
def test_each_sample_job_finds_its_planted_effect(job):
    for result in DTJob(job).run():
        headline = result.summary.iloc[0]
        best = result.map.value.max() - 0.15 if "map" in result.job["analysis"] else headline.value
        assert best > headline.chance + 0.1, result.name
        assert not result.warnings
        assert all(path.exists() for path in result.files)
