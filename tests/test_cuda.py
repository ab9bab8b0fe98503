"""The CUDA back end: on a GPU under scripts/test-cuda, and elsewhere on the emulated one.

The emulated GPU runs the CPU's kernels, so it tests the host's logic. It also compiles every step
that it launches to PTX.
"""

import importlib.util
import math
import os

import numpy as np
import pytest
from emulated_gpu import EmulatedBackend, EmulatedGpu
from scipy import special
from support import assert_refused, assert_same_run, chains, cli, flags, z_score
from test_ising import DRAWS, energy_of, every_state, random_hamiltonian
from toy_models import Bowl, bowl_draws

import ptmpi
from ptmpi.apps.orbits.lorenz import lorenz_flow
from ptmpi.apps.orbits.search import OrbitSearch
from ptmpi.apps.spins.ground_states import GroundStates
from ptmpi.apps.spins.ising import Ising
from ptmpi.apps.spins.model import SpinModel
from ptmpi.apps.spins.teams import find_phase_ends
from ptmpi.backends import CPU, create_backend
from ptmpi.engine import devices
from ptmpi.engine.block import new_replicas
from ptmpi.engine.replicas import by_replica
from ptmpi.engine.sampler import Sampler
from ptmpi.kernels.lanes import PACK, load, store
from ptmpi.kernels.metropolis import bind_energy
from ptmpi.kernels.steps import Team, pack_step
from ptmpi.testing import check_kernel

HAS_GPU = bool(os.environ.get("PTMPI_TESTS_NEED_GPU"))
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="scripts/test-cuda runs this on a GPU")
needs_emulation = pytest.mark.skipif(HAS_GPU, reason="this is about the emulated GPU")
CUDA = {"device": "cuda", "seed": 1, "progress": False}
LORENZ = {"rungs": 7, "ladders": 40, "steps": 400, "burn_in": 80, "exchange_every": 10}
ISING = {"lattice": "12x10", "field": 0.05, "rungs": 6, "ladders": 24, "steps": 600, "burn_in": 200}


@pytest.fixture
def backend(monkeypatch):
    if HAS_GPU:
        return create_backend("cuda")
    can_compile = importlib.util.find_spec("numba_cuda_mlir") is not None
    assert can_compile or not os.environ.get("PTMPI_TESTS_NEED_PTX"), "install the extra [cuda]"
    emulated = EmulatedBackend(EmulatedGpu(), {} if can_compile else None)
    monkeypatch.setattr(devices, "create_backend", lambda device, rank: emulated)
    return emulated


def move_to_device(model, backend):
    """Make `model` evaluate and explore on `backend`, for callers that hold host arrays."""

    def wrap_method(method):
        def run_on_device(replicas, *arguments):
            on_device = replicas.copy_to(backend)
            method(on_device, *arguments)
            for name, array in replicas.saved().items():
                array[:] = on_device.saved()[name]

        return run_on_device

    model.evaluate, model.explore = wrap_method(model.evaluate), wrap_method(model.explore)
    return model


def test_device_arrays_read_and_write_as_numpy_arrays_do(backend):
    expected = np.random.default_rng(0).normal(size=(4, 3, 16))
    array = backend.create_zeros(expected.shape)
    assert not np.asarray(array).any()
    array[:] = expected
    for target in (array, expected):
        target[1:3][:, 2] = 7.0
        target[-1][:] = np.arange(16)
        target += 0.5
    np.testing.assert_array_equal(array, expected)
    np.testing.assert_array_equal(array[2:][0] < 0, expected[2] < 0)
    with pytest.raises(ValueError, match="read-only"):
        array[:, 0][0] = 1.0


@pytest.mark.parametrize(("rows", "lanes", "dtype"), [(3, 16, np.float64), (37, 64, np.int8)])
def test_states_swap_as_on_the_cpu(backend, rows, lanes, dtype):
    generator, rungs, ladders = np.random.default_rng(0), 5, 23
    moves = np.zeros((rungs, ladders), np.int8)
    moves[[0, 2]] = generator.integers(2, size=(2, ladders))
    moves[[1, 3]] = -moves[[0, 2]]
    expected = generator.integers(-99, 99, (-(-moves.size // lanes), rows, lanes)).astype(dtype)
    before, array = expected.copy(), backend.create_zeros(expected.shape, dtype)
    array[:] = expected
    CPU.swap_states(expected, moves.ravel(), ladders)
    backend.swap_states(array, moves.ravel(), ladders)
    assert (expected != before).any()
    np.testing.assert_array_equal(array, expected)


@pack_step
def compute_bowl_energy(pack, stiffness, proposal, log_ratio, energies):
    x, y = load(proposal, (pack, 0), PACK), load(proposal, (pack, 1), PACK)
    store(energies, pack, stiffness * (x * x + y * y) / 2)


@pytest.mark.parametrize("beta", [0.3, 1.0, 8.0])
def test_the_metropolis_step_keeps_exact_draws_exact_and_a_wrong_one_is_caught(backend, beta):
    model = move_to_device(Bowl(), backend)
    model.energy = bind_energy(compute_bowl_energy, 1.0)
    check_kernel(model, bowl_draws(beta), beta)
    model.energy = bind_energy(compute_bowl_energy, 1.5)
    with pytest.raises(AssertionError, match="does not keep"):
        check_kernel(model, bowl_draws(beta), beta)


@pytest.mark.parametrize("team_size", [1, 4] if HAS_GPU else [1])
@pytest.mark.parametrize(
    ("kind", "seeks_best"), [*((kind, False) for kind in DRAWS), (np.int8, True)]
)
def test_the_sweep_keeps_exact_draws_exact_and_a_wrong_one_is_caught(
    backend, kind, seeks_best, team_size
):
    hamiltonian = random_hamiltonian(8, 0, DRAWS[kind])
    model = GroundStates(None, hamiltonian, None) if seeks_best else SpinModel(hamiltonian)
    model.team = Team(team_size, find_phase_ends(model.graph))
    spins, beta = every_state(8), 1 / hamiltonian.typical_field()

    def create_sampler(beta):
        p = special.softmax(-beta * energy_of(hamiltonian, spins))
        return lambda generator, count: generator.choice(spins, count, p=p)

    memory = {"ends": np.full(2, beta)}  # so that a search does not anneal
    check_kernel(move_to_device(model, backend), create_sampler(beta), beta, memory=memory)
    with pytest.raises(AssertionError, match="does not keep"):
        check_kernel(model, create_sampler(1.1 * beta), beta, memory=memory)


@pytest.mark.parametrize("seed", range(5))
def test_no_two_sites_of_a_phase_are_neighbours(seed):
    hamiltonian = random_hamiltonian(60, seed, DRAWS[np.int8])
    graph = hamiltonian.graph()
    phase_ends = find_phase_ends(graph)
    phase_of_site = np.searchsorted(phase_ends, np.argsort(graph.sites), "right")
    assert (phase_of_site[hamiltonian.first] != phase_of_site[hamiltonian.second]).all()
    assert Ising("32x32", None, 1, 0, None, 0).team.phase_ends.tolist() == [512, 1024]


def test_the_lorenz_catalogue_is_that_of_the_cpu(backend, lorenz_run):
    run = ptmpi.lorenz(**CUDA, **({} if HAS_GPU else {"ladders": 160}))
    assert [orbit["word"] for orbit in run.orbits] == [orbit["word"] for orbit in lorenz_run.orbits]
    assert len(run.orbits) == 47


def test_trajectories_end_where_the_cpu_ends_them(backend):
    model = OrbitSearch(lorenz_flow(), 6)
    expected = new_replicas(model, (0, 0), 0, np.zeros(4096, int), {})
    model.start(expected)
    actual = expected.copy_to(backend)
    actual.energy[:] = 0
    model.evaluate(actual)
    assert np.median(np.abs(by_replica(actual.energy - expected.energy))) < 1e-11
    np.testing.assert_allclose(actual.energy, expected.energy, atol=1e-4)


def test_a_map_with_a_varied_parameter_and_a_branching_flow(backend):
    run = ptmpi.bifurcation("logistic", {"a": (2.9, 3.5)}, 2, ladders=32, **CUDA)
    expected = ptmpi.bifurcation("logistic", {"a": (2.9, 3.5)}, 2, seed=1, progress=False)
    periods = [[orbit["period"] for orbit in found.orbits] for found in (run, expected)]
    assert periods[0] == periods[1]
    assert set(periods[0]) == {1, 2}

    def compute_velocity(t, u, p):
        velocity = np.zeros(2)
        radius = math.sqrt(u[0] ** 2 + u[1] ** 2)
        pull = 1 - radius if radius > 0.5 else 0.5
        for i in range(2):
            velocity[i] = pull * u[i] + (2 * i - 1) * u[1 - i]
        return velocity

    run = ptmpi.orbits(ptmpi.Flow(compute_velocity, [(-2, 2)] * 2), 8, ladders=32, **CUDA)
    assert [orbit["period"] for orbit in run.orbits] == [pytest.approx(2 * math.pi, abs=1e-8)]


def test_the_classic_search_keeps_its_grid_and_finds_known_orbits(backend, lorenz_run):
    run = ptmpi.lorenz(preset="classic", **CUDA)
    assert run.settings["ladders"] == 1
    words = {orbit["word"] for orbit in run.orbits}
    assert len(words) > 5
    assert words <= {orbit["word"] for orbit in lorenz_run.orbits}


def test_the_volume_of_a_ball_and_the_survival_of_the_tent_map(backend):
    ball = ptmpi.search("ball", below=0.3, ladders=64, **CUDA)
    exact = math.pi**5 / 120 * 0.3**10 / 2**10
    assert abs(ball.probability - exact) < 4 * ball.probability_error < exact
    tent = ptmpi.search("tent", below=-19.5, ladders=64, steps=2000, **CUDA)
    assert abs(tent.probability - (2 / 3) ** 20) < 4 * tent.probability_error < (2 / 3) ** 20


def test_the_ising_model_has_its_exact_energy(backend):
    betas, exact = [0.3, 0.4406868, 0.5], [-0.70453267, -1.45306490, -1.74553067]
    run = ptmpi.ising("16x16", betas=betas, ladders=None if HAS_GPU else 64, steps=4000, **CUDA)
    for rung, energy in zip(run.rungs, exact, strict=True):
        assert abs(rung["energy"] - energy) < 4 * rung["energy_error"] < 0.01


def test_spins_in_a_field_have_their_exact_magnetization(backend):
    run = ptmpi.ising("16", field=0.1, betas=[1.0], ladders=512, steps=4000, **CUDA)
    (rung,) = run.rungs
    assert abs(rung["magnetization"] - 0.5896287) < 4 * rung["magnetization_error"] < 0.02
    assert abs(z_score(chains(run.path)["energy"][0].mean("draw") / 16, -0.8755264)) < 4


def test_a_planted_cut_is_found(backend):
    generator = np.random.default_rng(0)
    sides, (first, second) = (
        generator.integers(2, size=400),
        generator.integers(400, size=(2, 1600)),
    )
    edges = {
        (a, b): 1 if sides[a] != sides[b] else -1
        for a, b in zip(first, second, strict=True)
        if a < b
    }
    optimum = sum(weight for weight in edges.values() if weight > 0)
    run = ptmpi.maxcut(edges, target=optimum, ladders=8, **CUDA)
    assert run.best_cut == optimum


@pytest.mark.parametrize(("command", "options"), [("lorenz", LORENZ), ("ising", ISING)])
def test_a_resumed_run_is_bitwise_identical(backend, command, options):
    start = getattr(ptmpi, command)
    start(out="whole", **options, **CUDA)
    start(out="resumed", **options | {"steps": 250}, **CUDA)
    assert (
        ptmpi.resume("resumed", steps=options["steps"], progress=False).settings["device"] == "cuda"
    )
    for name, values in chains("whole").items():
        assert chains("resumed")[name].values.tobytes() == values.values.tobytes(), name


@needs_gpu
@pytest.mark.parametrize(("command", "options"), [("lorenz", LORENZ), ("ising", ISING)])
def test_two_ranks_sharing_a_gpu_give_bitwise_identical_results(command, options):
    for ranks in (None, 2):
        done = cli(
            command, "--device=cuda", "--seed=1", f"--out=run-{ranks}", *flags(options), ranks=ranks
        )
        assert done.returncode == 0, done.stderr
    assert_same_run("run-2", "run-None")


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_moves_to_the_other_back_end(backend, first, second):
    options = {
        "betas": [0.3],
        "ladders": 64,
        "burn_in": 200,
        "thin": 50,
        "seed": 1,
        "progress": False,
    }
    ptmpi.ising("16x16", out="run", steps=500, device=first, **options)
    before = chains("run")["energy"].values
    run = ptmpi.resume("run", steps=3000, device=second, progress=False)
    assert run.settings["device"] == second
    assert run.run["reproduce"] is None  # no single command gives these draws
    np.testing.assert_array_equal(chains("run")["energy"].values[..., : before.shape[-1]], before)
    assert abs(run.rungs[0]["energy"] + 0.70453267) < 4 * run.rungs[0]["energy_error"] < 0.01


@needs_emulation
def test_the_emulated_gpu_gives_the_draws_of_the_cpu_and_copies_no_spins_while_sampling(
    backend, monkeypatch
):
    options = ISING | {
        "lattice": "64x64",
        "field": 0.0,
        "betas": [0.1, 0.11],
        "rungs": 2,
        "ladders": 32,
    }
    ptmpi.ising(out="cpu", **options, **CUDA | {"device": "cpu"})
    byte_counts = []

    def count_downloads(method):
        def call_method(*arguments):
            before = backend.gpu.downloaded_bytes
            method(*arguments)
            byte_counts.append(backend.gpu.downloaded_bytes - before)

        return call_method

    for name in ("explore", "trade_states"):
        monkeypatch.setattr(Sampler, name, count_downloads(getattr(Sampler, name)))
    ptmpi.ising(out="cuda", **options, **CUDA)
    assert_same_run("cuda", "cpu")
    assert 0 < sum(byte_counts) < 64 * 64**2  # the whole run copies less than the spins once


@needs_emulation
def test_the_integrator_keeps_a_trajectory_in_registers(backend):
    if backend.ptx_by_step is None:
        pytest.skip("the extra [cuda] is not installed")
    ptmpi.lorenz(**LORENZ, **CUDA)
    assert "fma.rn.f64" in backend.ptx_by_step["advance"]
    assert ".local" not in backend.ptx_by_step["advance"]


def test_a_device_that_disagrees_stops_the_job_before_sampling(backend, monkeypatch):
    evaluate = SpinModel.evaluate

    def evaluate_wrongly(self, replicas):
        evaluate(self, replicas)
        replicas.energy += 0.0 if replicas.backend.is_host else 0.5

    monkeypatch.setattr(SpinModel, "evaluate", evaluate_wrongly)
    with pytest.raises(ptmpi.PtmpiError, match="GPU and the CPU disagree"):
        ptmpi.ising(out="run", **ISING, **CUDA)
    assert not os.path.exists("run")


def test_what_cannot_run_on_a_gpu_is_refused(backend):
    with pytest.raises(ptmpi.InputError, match=r"GB free\. Lower --rungs or --ladders"):
        ptmpi.ising("1000x1000", rungs=16, ladders=2**15, **CUDA)
    with pytest.raises(ptmpi.InputError, match="does not run on a GPU"):
        ptmpi.sample("normal", **CUDA)
    with pytest.raises(ptmpi.InputError, match="needs an energy that compiles"):
        ptmpi.search(ptmpi.Search(lambda x: float(str(x[0])), [(0, 1)]), **CUDA)
    with pytest.raises(ptmpi.InputError, match="must be cpu or cuda"):
        ptmpi.lorenz(device="tpu")


def test_a_function_that_the_gpu_compiler_lacks_is_refused(backend):
    if not HAS_GPU and backend.ptx_by_step is None:
        pytest.skip("the extra [cuda] is not installed")
    flow = ptmpi.Flow(lambda t, u, p: list(np.sort(u)[::-1] * np.array([1.0, -1.0])), [(-1, 1)] * 2)
    with pytest.raises(ptmpi.InputError, match="does not compile for --device cuda"):
        ptmpi.orbits(flow, 3, out="run", **CUDA)
    assert not os.path.exists("run")


def test_without_a_gpu_there_is_one_error_and_no_store():
    done = cli(
        "ising", "--lattice=4x4", "--device=cuda", "--out=run", env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert_refused(done, "--device cuda")
    assert not os.path.exists("run")
