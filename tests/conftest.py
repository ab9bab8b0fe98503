import hypothesis
import pytest
from seeding import repeat_fresh_seeds
from support import TESTS, finished_lorenz

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def leave_no_seed_to_chance(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    repeat_fresh_seeds()


@pytest.fixture(scope="session")
def lorenz_run(tmp_path_factory):
    """The default search. Tests must not change its store."""
    import ptmpi

    return ptmpi.lorenz(out=tmp_path_factory.mktemp("default") / "run.zarr", seed=1, progress=False)


@pytest.fixture(scope="session")
def short_run(tmp_path_factory):
    """The search with `support.SHORT`, never interrupted. Tests must not change its store."""
    return finished_lorenz(tmp_path_factory.mktemp("short") / "run.zarr")
