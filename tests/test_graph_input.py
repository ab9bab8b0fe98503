"""Graphs and QUBOs as spreadsheets, NumPy, pandas and NetworkX produce them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ptmpi
from ptmpi.apps.spins.terms import terms_from

QUIET = {"seed": 1, "progress": False, "steps": 50}
RING = np.roll(np.eye(4), 1, axis=1) + np.roll(np.eye(4), -1, axis=1)


def read_edges(source):
    terms = terms_from(source).as_edges()
    labels, edges = terms.labels or range(terms.size), {}
    for first, second, weight in zip(terms.first, terms.second, terms.weights, strict=True):
        pair = tuple(sorted([labels[first], labels[second]]))
        edges[pair] = edges.get(pair, 0) + weight
    return {pair: weight for pair, weight in edges.items() if weight}


def write_file(text, name="graph.txt"):
    Path(name).write_text(text)
    return name


def test_a_masked_entry_is_no_term():
    matrix = np.ma.masked_equal([[-1, -999], [0, 2]], -999)
    assert ptmpi.qubo(matrix, **QUIET).best_value == -1
    as_dict = {index: matrix[index] for index in np.ndindex(2, 2)}
    for source in (list(matrix), [list(row) for row in matrix], as_dict):
        assert read_edges(source) == {(0, 0): -1, (1, 1): 2}


def test_masking_one_half_of_an_edge_doubles_no_other():
    for index in [(0, 1), (1, 0)]:
        matrix = np.ma.array(RING.copy())
        matrix[index] = np.ma.masked
        assert read_edges(matrix) == read_edges(np.triu(RING))


def test_a_ring_with_one_entry_off_by_one_ulp():
    matrix = RING.copy()
    matrix[0, 1] = np.nextafter(1, 2)
    assert ptmpi.maxcut(matrix, **QUIET).best_cut == 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_symmetric_to_rounding_gives_each_edge_once(dtype):
    correlations = np.corrcoef(np.random.default_rng(0).normal(size=(12, 50)), dtype=dtype)
    for matrix in (correlations, np.linalg.inv(correlations).astype(float)):
        assert (matrix != matrix.T).any()
        assert read_edges(matrix) == pytest.approx(read_edges(np.triu(matrix)), abs=1e-5)


def test_explicit_zeros_and_duplicates_do_not_break_symmetry():
    rows, columns = [0, 0, 1, 1, 2, 0], [1, 1, 0, 2, 1, 2]
    matrix = sparse.coo_array(([1, 2, 3, 5, 5, 0], (rows, columns)), (3, 3))
    assert read_edges(matrix) == {(0, 1): 3, (1, 2): 5}


@pytest.mark.parametrize(("upper", "lower"), [(1.0, 1.001), (1_000_000, 1_000_001)])
def test_the_entries_of_an_asymmetric_matrix_add_up(upper, lower):
    assert read_edges([[0, upper], [lower, 0]]) == {(0, 1): upper + lower}


@pytest.mark.parametrize(
    ("separator", "weights", "expected"),
    [
        (";", ["1,5", "1.250", "1,250", "-2"], [1.5, 1250, 1.25, -2]),
        (";", ["1.5", "1.250", "1,250"], [1.5, 1.25, 1250]),
        (";", ["1.250.000", "2.500", "1.000,5"], [1_250_000, 2500, 1000.5]),
        (";", ["1 250", "1'250.5", "0.250"], [1250, 1250.5, 0.25]),
        (",", ['"1,250.5"', '"1,250"'], [1250.5, 1250]),
        (",", ["1.250", "3"], [1.25, 3]),
    ],
)
def test_the_decimal_mark_follows_from_all_weights(separator, weights, expected):
    rows = [["source", "target", "weight"], *(["a", "b", weight] for weight in weights)]
    name = write_file("\n".join(map(separator.join, rows)))
    assert terms_from(name).weights.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u;v;w\na;b;900\nb;c;1.250\n", "line 3: 1.250 could be a decimal or thousands"),
        ("u;v;w\na;b;1,5\nb;c;1.250\nc;a;2.5\n", "line 3: 1.250 could be"),
        ("u;v\n1;2\n2;1.000\n", "line 3: the vertex 1.000 could be"),
        ("u,v\n1.23E+11,2\n", r"line 2: the vertex 1.23E\+11 is rounded"),
        ("4 4\n1 2\n2 3\n3 4\n", "promises 4 entries.*source and target"),
        ("4 2\n1 2\n2 5\n", "the vertices must be from 1 to 4"),
        (",a,b,c\na,0,1,2\nb,1,0\nc,2,1,0\n", "line 3: expected a label and 3 weights"),
    ],
)
def test_an_ambiguous_file_is_refused(text, message):
    with pytest.raises(ptmpi.InputError, match=message):
        terms_from(write_file(text))


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n2 0\n2 3\n",
        "1 2\n2 3\n3 1\n3 4\n",
        "4 4\n1 2\n2 3\n3 1\n3 4\n",
        "# Nodes: 4\n# FromNodeId\tToNodeId\n0\t1\n1\t2\n2\t0\n2\t3\n",
        "0 1 {}\n1 2 {'weight': 0.5, 'a': 2}\n1 2 {'weight': np.float64(0.5)}\n2 0 {}\n2 3 {}\n",
        "u,v\n0.000e+00,1\n1.000e+00,2\n2.000e+00,0\n2.000e+00,3\n",
        ",0,1,2,3\n0,0,1,1,0\n1,1,0,1,0\n2,1,1,0,1\n3,0,0,1,0\n",
        "0,1,2,3\n0,1,1,0\n1,0,1,0\n1,1,0,1\n0,0,1,0\n",
    ],
)
def test_the_formats_of_other_libraries(text):
    assert read_edges(write_file(text)) == {(0, 1): 1, (1, 2): 1, (0, 2): 1, (2, 3): 1}


def test_the_columns_of_a_labelled_matrix_are_aligned_with_its_rows():
    frame = pd.DataFrame([[0, 1, 2], [1, 0, 3], [2, 3, 0]], list("abc"), list("abc"))[list("cab")]
    sources = [
        frame,
        write_file(frame.to_csv(), "pandas.csv"),
        write_file(frame.to_csv(sep=" ", index_label=False), "r.txt"),
    ]
    for source in sources:
        assert read_edges(source) == {("a", "b"): 1, ("a", "c"): 2, ("b", "c"): 3}


def test_a_data_frame_of_three_edges_is_not_a_matrix():
    frame = pd.DataFrame({"source": [0, 1, 2], "target": [1, 2, 0], "weight": [5, 5, 5]})
    with pytest.raises(ptmpi.InputError, match="edge list"):
        terms_from(frame)


@pytest.mark.parametrize("first_id", [100_001, 20_240_001, 10**20])
def test_large_sparse_ids_are_labels(first_id):
    ids = [first_id, first_id + 7, first_id + 3]
    name = write_file(f"source,target\n{ids[0]},{ids[1]}\n{ids[1]},{ids[2]}\n")
    for source in (name, {(ids[0], ids[1]): 1, (ids[1], ids[2]): 1}):
        terms = terms_from(source)
        assert (terms.size, terms.labels) == (3, list(map(str, ids)))


def test_small_or_dense_ids_are_indices():
    assert terms_from({(0, 500): 1}).size == 501
    assert terms_from({(2 * k, 2 * k + 1): 1 for k in range(60_000)}).labels is None
