"""Tables as people save them, and what is refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ptmpi
from ptmpi.apps.boltzmann.data import read_data

ROWS = [[1, 0, 1], [0, 0, 1], [1, 1, 0]]
EVERY = np.array(list(np.ndindex(2, 2, 2)))


def read(text, columns=None, drop=None):
    Path("table.csv").write_text(text, newline="")
    return read_data("table.csv", columns, drop)


@given(
    arrays(np.int8, st.tuples(st.integers(1, 6), st.integers(2, 5)), elements=st.integers(0, 1)),
    st.sampled_from([("0", "1"), ("-1", "+1"), ("N", "y"), ("FALSE", "True"), ("0.0", "1.0")]),
    st.sampled_from([",", ";", "\t", " ", ", "]),
    st.booleans(),
)
def test_any_coding_and_separator_gives_the_same_rows(rows, coding, separator, has_header):
    names = [f"v{column}" if has_header else f"x{column + 1}" for column in range(rows.shape[1])]
    lines = [names] * has_header + [[coding[value] for value in row] for row in rows]
    data = read("\r\n".join(map(separator.join, lines)))
    assert (data.rows.tolist(), data.names, data.dropped) == (rows.tolist(), names, 0)


@pytest.mark.parametrize(
    ("text", "names", "dropped"),
    [
        ("\ufeffVotes, 1994\n\nx,y,z\n1,0,1\n,,\n0,0,1\n1,1,0\n", "xyz", 0),
        ("Votes;;\na;b;c\n1,0;0;1\n0;0;1\n1;1;0\n", "abc", 0),
        ("0,1,2\n1,0,1\n0,0,1\n1,1,0\n", "012", 0),
        ("a,b,c\n?,1,1\n1,0,1\n#N/A,1,1\n0,0,1\n1,1,\n1,NA,0\n1,1,0\n", "abc", 4),
        ("a a\tb\tc\n" + "1\t0\t1\n0\t0\t1\n1\t1\t0\n" * 20, ["a a", "b", "c"], 0),
        ('"a,a","b","c"\n"1","0","1"\n"0","0","1"\n"1","1","0"\n', ["a,a", "b", "c"], 0),
    ],
)
def test_titles_gaps_and_odd_names(text, names, dropped):
    data = read(text)
    assert (data.rows[:3].tolist(), data.names, data.dropped) == (ROWS, list(names), dropped)


def test_choosing_columns():
    text = "id,A,B,C,note\n7,1,0,1,?\n8,0,0,1,late\n9,1,1,0,\n"
    assert read(text, drop=["ID", "note"]).rows.tolist() == ROWS
    assert read(text, columns=["c", "A"]).rows.tolist() == [[1, 1], [1, 0], [0, 1]]
    with pytest.raises(ptmpi.InputError, match=r"id, note are not binary.*'7' on line 2.*id,note"):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of 0/1"),
        ("a,b\n", "no rows of 0/1"),
        ("a,b\n1,0\n0,-1\n1,1\n", "column b is not binary"),
        ("1,0,7\n0,1,1\n1,1,0\n", "x3 holds '7' on line 1"),
        ("a,b,c\n1,0,1\n0,1\n1,1,0\n", "line 3: expected 3 cells, and found 2"),
        ("a,b\n1,0\n0,1,1\n1,1\n", "line 3: expected 2 cells, and found 3"),
        ("a,b\n1,0\n#DIV/0!,1\n1,1\n", "a holds '#DIV/0!' on line 3"),
        ("a,a\n1,0\n0,1\n", "'a' occurs twice"),
        ("a,b\n1,?\n0,?\n", "no row is complete; b lacks"),
    ],
)
def test_bad_files(text, message):
    with pytest.raises(ptmpi.InputError, match=message):
        read(text)


def test_arrays_and_frames():
    gap = np.array([*ROWS, [np.nan, 1, 1]])
    frame = pd.DataFrame(gap, columns=list("abc")).astype("boolean")
    for source in (gap, 2 * gap - 1, np.ma.masked_invalid(gap), frame, [*ROWS, [None, "y", True]]):
        data = read_data(source, None, None)
        assert (data.rows.tolist(), data.dropped) == (ROWS, 1)
    assert read_data(frame, ["b"], None).names == ["b"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (None, {}, "give a FILE"),
        ([1, 0, 1], {}, "rows by columns"),
        ([[1, 0], [1]], {}, "differ in length"),
        (EVERY / 2, {}, "x1 holds '0.5' in row 4"),
        (np.ones((2, 501)), {}, "1 to 500 columns"),
        (np.ones((2, 33)), {"method": "exact"}, "limits it to 32"),
        (EVERY, {"columns": "x1,x4"}, "no column 'x4'"),
        (EVERY, {"method": "PT"}, "no method"),
        (EVERY, {"k": 3}, "--method cd"),
        (EVERY, {"l2": -1}, "--l2 must be"),
        (EVERY, {"rungs": 3}, "no ladder"),
        (EVERY, {"preset": "classic"}, "cannot take a file"),
        (EVERY, {"draws": 1000, "steps": 3}, "fewer than --draws"),
        (EVERY, {"method": "pcd", "steps": 20}, "too few"),
        (EVERY, {"method": "tempered", "betas": [0.5, 1]}, "from beta = 0 to 1"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(ptmpi.InputError, match=message):
        ptmpi.boltzmann(data, **options)
    assert not list(Path().iterdir())


def test_names_stay_text():
    names = ["$\\frac{", "[red]\x1b[2J", "c"]
    run = ptmpi.boltzmann(pd.DataFrame(EVERY, columns=names), progress=False)
    assert "[red]\\x1b[2J" in str(run)
    assert ptmpi.plot(run).exists()


@pytest.mark.parametrize("first", ["1,99", "98,99"])
def test_a_bad_first_row_is_not_taken_for_the_header(first):
    with pytest.raises(ptmpi.InputError, match=r"not binary.* on line 2"):
        read(f"a,b\n{first}\n0,1\n1,0\n1,1\n0,0")


@pytest.mark.parametrize("header", ["x,y,t", "N,T,F", '"a" "b" "c"'])
def test_letters_above_numbers_are_names(header):
    separator = "," if "," in header else " "
    data = read("\n".join([header, *(separator.join(map(str, row)) for row in ROWS)]))
    assert (data.names, data.rows.tolist()) == (header.replace('"', "").split(separator), ROWS)


def test_a_dict_of_columns():
    data = read_data(dict(zip("abc", np.transpose(ROWS), strict=True)), None, None)
    assert (data.names, data.rows.tolist()) == (list("abc"), ROWS)


def test_rows_with_a_masked_cell_are_dropped():
    table = np.ma.array([*ROWS, [1, 1, 1]], mask=np.arange(12).reshape(4, 3) == 10)
    lines = ["a,b,c", "1,0,1", "0,0,1", "1,1,0", "1,,1"]
    sources = [
        dict(zip("abc", table.T, strict=True)),
        {"a": ["y", "n", "y", "y"], "b": table[:, 1], "c": [True, True, False, True]},
        list(table),
        [list(row) for row in table],
        np.ma.array(np.where(table.data, "yes", "no"), mask=table.mask),
        np.genfromtxt(lines, delimiter=",", names=True, dtype=int, usemask=True),
    ]
    for source in sources:
        data = read_data(source, None, None)
        assert (data.rows.tolist(), data.dropped) == (ROWS, 1)
