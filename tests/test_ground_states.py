import itertools
import json
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io, sparse
from support import assert_refused, assert_same_run, cli, start_cli, wait_for

import ptmpi
from ptmpi.apps.spins.files import read_terms
from ptmpi.apps.spins.ground_states import Qubo
from ptmpi.apps.spins.terms import terms_from
from ptmpi.engine.block import new_replicas
from ptmpi.engine.replicas import by_replica
from ptmpi.store import commit

QUIET = {"seed": 1, "progress": False}


def every_assignment(size):
    return np.array(list(itertools.product([0, 1], repeat=size)))


def cuts(matrix, x):
    return ((x[..., :, None] != x[..., None, :]) * matrix).sum(axis=(-1, -2))


def values(matrix, x):
    return ((x @ matrix) * x).sum(axis=-1)


@settings(max_examples=15)
@given(st.integers(1, 11), st.integers(0, 1000), st.sampled_from([0, 1e-9, 1, 1e9]), st.booleans())
def test_the_optimum_of_small_problems(size, seed, scale, whole):
    generator = np.random.default_rng(seed)
    matrix = generator.normal(0, 20, (size, size)) * (generator.random((size, size)) < 0.4)
    matrix = np.triu(matrix.round() if whole else matrix) * scale
    every = every_assignment(size)
    cut, qubo = ptmpi.maxcut(matrix, **QUIET), ptmpi.qubo(sparse.csr_array(matrix), **QUIET)
    close = {"rel": 1e-12, "abs": 0}
    assert cut.best_cut == pytest.approx(cuts(matrix, every).max(), **close)
    assert cut.best_cut == pytest.approx(cuts(matrix, np.array(cut.assignment)), **close)
    assert qubo.best_value == pytest.approx(values(matrix, every).min(), **close)
    assert qubo.best_value == pytest.approx(values(matrix, np.array(qubo.assignment)), **close)


def test_tiny_weights_count_beside_huge_ones():
    tiny = {(k, k + 1): 1e-9 for k in range(2, 40, 2)}
    run = ptmpi.maxcut({(0, 1): 1e9, **tiny}, **QUIET)
    assert (np.diff(run.assignment)[::2] != 0).all()


def test_the_best_state_is_kept_from_the_middle_of_a_sweep():
    matrix = np.triu(np.random.default_rng(0).integers(-9, 10, (12, 12)))
    model = Qubo(matrix)
    replicas = new_replicas(model, (0, 0), 0, np.zeros(64, int), {"ends": np.zeros(2)})
    model.start(replicas)
    before = by_replica(replicas.state).copy()
    model.explore(replicas, 1)
    after, order = by_replica(replicas.state), model.graph.sites
    passed = [np.where(np.isin(np.arange(12), order[:done]), after, before) for done in range(13)]
    lowest = values(matrix, (np.array(passed) + 1) // 2).min(axis=0)
    assert (lowest < values(matrix, (after + 1) // 2)).any()
    np.testing.assert_array_equal(replicas.tallies["best_energy"][0, 0], lowest)
    np.testing.assert_array_equal(
        values(matrix, (by_replica(replicas.tallies["best_state"]) + 1) // 2), lowest
    )


def planted(size=300):
    """A Gset file whose positive edges can all be cut, and whose negative ones then are not."""
    generator = np.random.default_rng(0)
    sides, (first, second) = (
        generator.integers(2, size=size),
        generator.integers(size, size=(2, 2 * size)),
    )
    weights = np.where(sides[first] != sides[second], 1, -1)
    Path("g.txt").write_text(
        f"{size} {2 * size}\n"
        + "".join(f"{i + 1} {j + 1} {w}\n" for i, j, w in zip(first, second, weights, strict=True))
    )
    return int((weights > 0).sum())


def test_target_time_and_steps_each_finish_a_run():
    best = planted()
    reached = json.loads(cli("maxcut", "g.txt", f"--target={best}", "--json").stdout)
    assert (reached["best_cut"], reached["run"]["status"], reached["warnings"]) == (
        best,
        "finished",
        [],
    )
    assert reached["run"]["steps"] < 5000
    timed = cli("maxcut", "g.txt", "--max-time=0.5")
    assert (timed.returncode, timed.stdout.split(",")[0]) == (0, f"Best cut: {best}")
    missed = ptmpi.maxcut("g.txt", best + 1, steps=500, **QUIET)
    assert (missed.status, missed.target_reached, missed.run["steps"]) == ("finished", False, 500)
    assert "not reached" in missed.warnings[0]
    assert ptmpi.plot(missed).exists()


def test_ranks_and_resume_change_no_bit():
    best = planted()
    cli("maxcut", "g.txt", f"--target={best}", "--seed=1", "--out=target", ranks=3)
    assert_same_run("target", ptmpi.maxcut("g.txt", best, **QUIET).path)
    ptmpi.maxcut("g.txt", steps=213, out="run", **QUIET)
    assert cli("resume", "run", "--steps=400", ranks=2).returncode == 0
    assert_same_run("run", ptmpi.maxcut("g.txt", steps=400, **QUIET).path)
    planted(299)
    assert_refused(cli("resume", "run", "--steps=500"), "has changed")


def test_a_stopped_search_resumes_with_what_is_left_of_its_time():
    planted()
    job = start_cli("maxcut", "g.txt", "--max-time=8", "--out=run")
    wait_for(Path("run").exists)
    job.send_signal(signal.SIGUSR1)
    job.communicate()
    assert job.returncode == 75
    run = ptmpi.resume("run", progress=False)
    assert run.status == "finished"
    assert run.run["seconds"] < 30
    assert run.to_datatree()["chains"].sizes["draw"] > 0


@pytest.mark.parametrize("options", [{}, {"burn_in": 100}, {"thin": 5}, {"thin": 8}, {"thin": 9}])
def test_a_search_that_its_time_ends_at_once_is_reproduced(options):
    planted()
    run = ptmpi.maxcut("g.txt", max_time=1e-9, exchange_every=8, **options, **QUIET)
    assert (run.status, run.run["steps"]) == ("finished", 8)
    assert_same_run(ptmpi.maxcut(**run.run["reproduce"]["options"], progress=False).path, run.path)
    assert ptmpi.report(run).exists()


def test_a_search_that_a_resume_s_time_ends_is_reproduced():
    planted()
    job = start_cli("maxcut", "g.txt", "--steps=1e9", "--seed=1", "--out=run")
    wait_for(Path("run").exists)
    job.send_signal(signal.SIGUSR1)
    job.communicate()
    run = ptmpi.resume("run", max_time=1e-9, progress=False)
    options = run.run["reproduce"]["options"]
    assert (run.status, options["steps"]) == ("finished", run.run["step"])
    assert_same_run(ptmpi.maxcut(**options, progress=False).path, run.path)


def test_a_slow_disk_does_not_use_up_a_search_s_time(monkeypatch):
    planted()
    create = commit.create
    monkeypatch.setattr(commit, "create", lambda *given: time.sleep(0.5) or create(*given))
    assert ptmpi.maxcut("g.txt", max_time=0.4, **QUIET).run["sampling_seconds"] >= 0.4


def test_a_matrix_is_given_again_to_resume():
    matrix = np.random.default_rng(0).normal(size=(30, 30))
    ptmpi.qubo(matrix, steps=100, out="run", **QUIET)
    for wrong, words in ((None, "matrix was made in Python"), (2 * matrix, "has changed")):
        with pytest.raises(ptmpi.InputError, match=words):
            ptmpi.resume("run", wrong, steps=200)
    ptmpi.resume("run", matrix, steps=200, progress=False)
    assert_same_run("run", ptmpi.qubo(matrix, steps=200, **QUIET).path)


@pytest.mark.parametrize(
    "text",
    [
        "s,a\na,b\nb,u\nu,v\nv,t",
        "v1,v2\nv2,v3\nv3,v4",
        "hub,1,5\nhub,2,5\n1,2,1",
        "l 2 5\n2 3 1\n3 4 1",
    ],
)
def test_no_edge_is_taken_for_a_header_or_a_title(text):
    Path("e.csv").write_text(text)
    assert len(read_terms("e.csv").weights) == len(text.splitlines())


def matrix_of(terms):
    matrix = sparse.coo_array(
        (terms.weights, (terms.first, terms.second)), (terms.size,) * 2
    ).toarray()
    return np.triu(matrix + np.tril(matrix, -1).T).tolist()


EDGES = [[0, 2.5, 0], [0, 0, -1], [0, 0, 4]]
TWICE = [[0, 5, 0], [0, 0, -2], [0, 0, 4]]


@pytest.mark.parametrize(
    ("name", "text", "products"),
    [
        ("g.txt", "3 3\n1 2 2.5\n3 2 -1\n3 3 4\n", TWICE),
        (
            "g",
            "\ufeffMy graph\r\n\r\n3\t4 \r\n1 2 2\r\n# note\r\n1 2 0,5\r\n3 2 -1\r\n3 3 4",
            TWICE,
        ),
        ("g.csv", "3,3,\n1,2,2.5\n3,2,-1\n3,3,4\n,,\n", TWICE),
        (
            "q.qubo",
            "c a, b\nc ,\nc ,\nc ,\np qubo 0 3 1 2\n2 2 4\nc more,\n0 1 2.5\n1 2 -1\n",
            EDGES,
        ),
        (
            "m.mtx",
            "%%MatrixMarket matrix coordinate real symmetric\n% x\n3 3 3\n2 1 2.5\n3 2 -1\n3 3 4",
            TWICE,
        ),
        (
            "m.mtx",
            "%%MatrixMarket matrix coordinate real general\n3 3 3\n1 2 2.5\n3 2 -1\n3 3 4",
            EDGES,
        ),
        ("e.csv", "source,target,weight\n1,2,2.5\n2,3,-1\n3,3,4\n", EDGES),
        ("e.csv", "0,1,2.5\n1,2,-1\n2,2,4\n", EDGES),
        ("e.csv", "My edges;;\n\nWeight;From;To;note\n2,5;a;b;x\n-1;b;c\n4;c;c;y\n", EDGES),
        ("e.csv", 'first,second,strength\n"x, y",b,2.5\nb,c,-1\nc,c,4\n', EDGES),
        ("e.txt", "1 2 2.5\n2 3 -1\n3 3 4\n", EDGES),
    ],
)
def test_each_format_with_its_convention(name, text, products):
    Path(name).write_bytes(text.encode())
    terms = read_terms(name)
    assert matrix_of(terms.as_edges()) == EDGES
    assert matrix_of(terms.as_products()) == products


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
def test_what_scipy_writes_is_the_matrix_itself(symmetry, form):
    matrix = np.array(EDGES) + np.triu(EDGES, 1).T
    io.mmwrite("m.mtx", form(matrix), symmetry=symmetry)
    assert matrix_of(read_terms("m.mtx").as_edges()) == EDGES
    assert matrix_of(read_terms("m.mtx").as_products()) == TWICE


def test_a_square_of_numbers_is_a_matrix_unless_it_may_be_edges():
    matrix = np.random.default_rng(0).normal(size=(5, 5))
    np.savetxt("dense.csv", matrix, delimiter=",")
    runs = [ptmpi.qubo(given, steps=20, seed=1, progress=False) for given in ("dense.csv", matrix)]
    assert (runs[0].best_value, runs[0].assignment) == (runs[1].best_value, runs[1].assignment)
    for small in (matrix[:3, :3], 1 - np.eye(3), np.triu(np.ones((3, 3)))):
        np.savetxt("small.csv", small, "%g", ",")
        with pytest.raises(ptmpi.InputError, match="a matrix or three edges"):
            ptmpi.qubo("small.csv")


def test_labels_isolated_vertices_and_self_loops():
    run = ptmpi.maxcut(
        {("a", "b"): 2, ("b", "a"): 1, ("b", "b"): 7, ("[c]\x1b", "[c]\x1b"): 1}, **QUIET
    )
    assert (run.best_cut, run.labels) == (3, ["a", "b", "[c]\x1b"])
    assert "[c]\\x1b" in str(run)
    Path("g.txt").write_text("5 0\n")
    assert len(ptmpi.maxcut("g.txt", **QUIET).assignment) == 5
    Path("e.csv").write_text("1,2\n2,3\n")
    assert ptmpi.maxcut("e.csv", **QUIET).best_cut == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("3 3\n1 2 1\n2 3 1\n", "line 1: the header promises 3"),
        ("3 1\n1 2 1\n2 3 1\n", "line 1: the header promises 1"),
        ("3 2\n1 2 1\n\n2 4 1\n", "line 4: the vertices must be from 1 to 3"),
        ("3 2\n0 2 1\n2 3 1\n", "line 2: the vertices"),
        ("3 2\n1 2 1\n2 3 NaN\n", "line 3: the weight is NaN"),
        ("3 2\n1 2 1\n2 3\n", "line 3: expected two vertices and a weight"),
        ("3 2\n1 2.5 1\n2 3 1\n", "line 2: '2.5' is not a whole number"),
        ("2000000000 1\n1 2 1\n", "line 1.* 2,000,000,000 spins, would need"),
        ("p qubo 0 3 1 1\n0 0 1\n0 3 1\n", "line 3: the vertices must be from 0 to 2"),
        ("u,v\nAnn,Bob\nBob,ANN\n", "line 3: 'ANN' and 'Ann' may be one vertex"),
        ("4,5\n1 2 1\n2 3 1\n3 4 1\n", "line 1: expected two"),
        ("name_a,name_b\nann,bob\nbob,cy\n", "line 1: cannot tell"),
        ("source,target,time\n1,2,1200\n", "line 1: cannot tell"),
        ("0 0 1\np qubo 0 2 0 1\n0 1 1\n", "line 1: only comments"),
        ("u,v,w\n1,2,x\n", "line 2: the weight 'x'"),
        ("1,2,x\n2,3,1\n", "line 1: the weight 'x'"),
        ("u,v,w\n1,2,1\n2,,1\n", "line 3: expected two"),
        ("u;v;w\n1;2;1,250\n", "line 2: 1,250 could be"),
        ("%%MatrixMarket matrix coordinate complex general\n1 1 0\n", "line 1: only real"),
        (
            "%%MatrixMarket matrix coordinate real general\n2 3 0\n",
            "line 2: expected the size of a square",
        ),
        ("", "no edges"),
        ("1,2,\n2,3,1\n", "Line 1 was read as the numbers .* give its weight"),
        ("1,2,1\n#N/A,3,1\n2,3,1\n3,4,1\n4,5,1\n", "line 2: a vertex is missing"),
        ("source,target\n1,2\n2,NA\n", "line 3: a vertex is missing"),
        ("source,target\na,b\n#REF!,c\n", "line 3: a vertex is missing"),
        ("0,1,2,3\n#N/A,0,1,2\n2,1,0,1\n3,2,1,0\n", "line 2: the weight '#N/A'"),
        ("0,1,2,\n1,0,1,\n2,1,0,\n3,2,1,\n", "line 1: this may be four edges or a matrix"),
        ("0,0.5,2\n0.5,0,1\n2,1,0\n3,2,1\n4,1,1\n", "line 1: 0.5 is no vertex number"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(text, words):
    Path("g.txt").write_text(text)
    with pytest.raises(ptmpi.InputError, match=words):
        ptmpi.maxcut("g.txt")


@pytest.mark.parametrize("source", [{(0, 1): np.nan}, {0: 1}, np.ones((2, 3)), [["a"]], {}, 5])
def test_bad_python_input(source):
    with pytest.raises(ptmpi.InputError):
        ptmpi.qubo(source)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("# tags\nsource,target\n#ai,#ml\nnews,#ai\n#ml,news\n", ["#ai", "#ml", "news"]),
        ("#nodes, #edges\nsource,target\nEU,NA\n#EU,AS\nNA,SA\nSA,EU\n", ["EU", "NA", "SA"]),
        ("source,target\n1.1,1.2\n1.2,2.1\n2.1,1.1\n", ["1.1", "1.2", "2.1"]),
    ],
)
def test_names_that_look_like_comments_gaps_or_numbers_are_vertices(text, labels):
    Path("e.csv").write_text(text)
    terms = read_terms("e.csv")
    assert (terms.labels, len(terms.weights)) == (labels, 3)


@pytest.mark.parametrize("form", ["My couplings\n\n{}", "```csv\n{}```\n"])
def test_a_dense_matrix_may_have_a_title_and_its_bad_cell_is_named(form):
    rows = "0,1,-2,0\n1,0,3,1\n-2,3,0,2\n0,1,2,0\n"
    Path("titled.csv").write_text(form.format(rows))
    terms, matrix = terms_from("titled.csv"), np.zeros((4, 4))
    matrix[terms.first, terms.second] = terms.weights
    np.testing.assert_array_equal(matrix, np.loadtxt(rows.splitlines(), delimiter=","))
    Path("gap.csv").write_text(rows.replace("0,3,1", "0,NA,1"))
    with pytest.raises(ptmpi.InputError, match="line 2: the weight 'NA' is not a number"):
        terms_from("gap.csv")
