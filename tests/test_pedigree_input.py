"""Pedigrees as users write them, and what is said about those that cannot be right."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pedigrees import FREQUENCIES, TWO_SOLUTIONS, population
from support import assert_refused, cli

import ptmpi
from ptmpi.apps.pedigree.files import read_people
from ptmpi.apps.pedigree.model import Pedigree

HEADER = "id,father,mother,blood_type\n"
EXPECTED = (["1", "2", "3", "4"], [(4, 4), (4, 4), (0, 1), (0, 1)], ["", "", "AB", "O"])


def saved(text):
    Path("family.txt").write_text(text)
    return "family.txt"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "1,,,\n2,,,\n3,1,2,AB\n4,1,2,O\nTyped in May\n",
        "family,id,father,mother,sex,blood_type,notes\n7,1,,,1,,\n8,2,,,2,,\n7,3,1,2,,AB,x\n7,4,1,2,,O",
        HEADER + "1\n2\n3,1.0,2.0,ab-\n4,1,2,0 Rh+\n",
        "\ufeffOur family\n\nMother;Notes;Blood Group;ID;Father\n0;a, b;?;1;0\n;;;;\nNA;;NA;2;NA\n"
        "2;;A1B pos;3;1\n# adopted?\n2;;o+;4;1\n",
        HEADER[:-1]
        + ',notes\n1,,,,"typed, ""twice""\n\n# in May"\n2,,,,5" tall\n3,1,2,AB\n4,1,2,O',
        "id father mother abo\n1 0 0 ?\n2 0 0 ?\n3 1 2 AB\n4 1 2 O\n",
        "7 1 0 0 1 0\n7 2 0 0 2 0\n7 3 1 2 1 AB\n7 4 1 2 2 O\n",
        "7 1 0 0 1 1 0\n7 2 0 0 2 0 0\n7 3 1 2 1 2 AB\n7 4 1 2 2 1 O\n",
    ],
)
def test_the_same_family(text):
    assert read_people(saved(text)) == EXPECTED


@pytest.mark.parametrize("top", ["", "A study\n", "#FID IID PAT MAT SEX PHENOTYPE A1 A2\n"])
def test_linkage_alleles_and_ids_that_repeat_across_families(top):
    rows = "1 1 0 0 1 0 0 0\n1 2 1 0 2 0 O A\n2 1 0 0 1 0 O 0\n2 2 1 0 1 2 O O\n"
    assert read_people(saved(top + rows)) == (
        ["1:1", "1:2", "2:1", "2:2"],
        [(4, 4), (0, 4), (4, 4), (2, 4)],
        ["", "AO", "O?", "OO"],
    )


def test_tables_from_python():
    columns = {"id": [1, 2, 3, 4], "father": [None, None, 1, 1], "mother": [None, None, 2, 2]}
    table = pd.DataFrame(columns | {"blood_type": [None, None, "AB", "O"]})
    for data in (table, table.to_dict("list"), table.to_dict("records"), table.to_numpy()):
        assert read_people(data) == EXPECTED


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER + "a,,,AB\nb,,,A\nc,a,b,O", "right: a (AB), c (O, child of a and b)."),
        (HEADER + "a,c,,\nb,a,,\nc,b,,", "a is their own ancestor (a, parent of b, parent of c"),
        (HEADER + "a,a,,", "a is their own ancestor"),
        (HEADER + "a,,,\nb,,,\na,,,", "line 4: the id a is repeated from line 2"),
        (HEADER + "a,,,\nb,A,,", "line 3: b's father A has no row"),
        (HEADER + "a,,,\nb,a,a,", "a is both father and mother of b"),
        (HEADER + "a,,,C", "a has the blood type 'C'"),
        (HEADER + "a,,,0", "A zero could mean either"),
        (HEADER + ",,,A", "the id is blank"),
        (HEADER + "Lee, Ann,,,A", "5 cells under 4 headings"),
        (HEADER + 'a,,,"A\nc,,,', "line 2: a quoted cell never ends"),
        (HEADER[:-1] + ',notes\na,,,A,"\nb,,,B,"\nc,,,O,', "over lines that may be rows"),
        ("1 1 0 0 1 0 0\n1 2 0 0 2 1 0\n1 3 1 2 2 1 0", "line 2: '1 0' may be binary factors"),
        ("1 1 0 0 1 1 0 0\n1 2 0 0 2 0 0 0", "line 1: '1 0 0' may be binary factors"),
        ("1 1 0 0 1 2 1 0\n1 2 0 0 2 1 0 1", "binary factors do not say"),
        (HEADER, "holds 0 people"),
        ("id,father,mother\na,,", "no columns called blood_type"),
        ("a,,,A\nb,a,,O", "is not a pedigree"),
        ("1 1 0 0 1 1 3\n1 2 0 0 2 3 3", "with the letters A, B and O"),
        ("1 1 0 0 1 A O\n1 2 0 0 2 A", "line 2: each row of a LINKAGE file"),
        ("1 1 0 0 1 A\n2 2 1 0 2 A", "father 1 has no row in family 2"),
    ],
)
def test_bad_files(text, words):
    with pytest.raises(ptmpi.InputError, match=re.escape(words)):
        Pedigree(saved(text), FREQUENCIES)


@pytest.mark.parametrize(
    ("frequencies", "words"),
    [
        ({"A": 0.3, "B": 0.1, "O": 0.5}, "must sum to 1, not 0.9"),
        ({"A": 0.4, "O": 0.6}, "each of the alleles"),
        ({"A": 30, "B": 10, "O": 60}, "from 0 to 1"),
        ({"A": "x", "B": 0.1, "O": 0.6}, "A=x"),
        ({"A": 0.4, "B": 0, "O": 0.6}, "one (AB, child of dad and mum) needs an allele"),
    ],
)
def test_bad_frequencies(frequencies, words):
    with pytest.raises(ptmpi.InputError, match=re.escape(words)):
        Pedigree(TWO_SOLUTIONS, frequencies)


def test_a_conflict_round_a_loop_is_found_among_a_thousand_people():
    """Each couple must be one AO and one BO, which three people in a ring cannot be."""
    rows = population(np.random.default_rng(1), 1000, 100)
    rows += [(name, f"p{n}", "", "") for n, name in enumerate("xyz")]
    couples = ["xy", "yz", "zx"]
    rows += [(f"{a}{b}{kind}", a, b, kind) for a, b in couples for kind in ("AB", "O")]
    with pytest.raises(ptmpi.InputError, match="impossible") as refusal:
        Pedigree(rows, FREQUENCIES)
    named = re.findall(r"(\w+) \(", str(refusal.value))
    assert {f"{couple}AB" for couple in couples} <= set(named)
    assert len(named) <= 6


def test_one_message_from_all_ranks_and_no_store():
    path = saved(HEADER + "a,,,AB\nc,a,,O")
    done = cli("pedigree", path, "--frequencies=A=0.3,B=0.1,O=0.6", "--out=a.zarr", ranks=2)
    assert_refused(done, "a (AB), c (O, child of a)")
    assert not Path("a.zarr").exists()


def test_names_stay_text():
    names = ["[bold]x", "$\\frac$", "bell\a"]
    run = ptmpi.pedigree([(name, "", "", "A") for name in names], FREQUENCIES, progress=False)
    assert all(name in str(run) for name in ["[bold]x", "$\\frac$", "bell\\x07"])
    assert ptmpi.plot(run).exists()


def test_a_first_family_with_no_sexes_is_no_title():
    text = "9 1 0 0 NA A A\n9 2 0 0 NA O O\n9 3 1 2 NA A O\n#second\n1 1 0 0 1 0 0\n1 2 0 0 2 B B"
    assert read_people(saved(text)).labels == ["9:1", "9:2", "9:3", "1:1", "1:2"]


def test_notes_are_not_people_and_a_row_that_may_be_commented_out_is_refused():
    text = HEADER + "#founders\nTom,,,\nFamily one\nAnn,,,\nKim,Tom,Ann,AB\n"
    assert read_people(saved(text)).labels == ["Tom", "Ann", "Kim"]
    with pytest.raises(ptmpi.InputError, match="#Lou may be a name or a comment"):
        read_people(saved(text + "#Lou,Tom,Ann,O"))


@pytest.mark.parametrize("traits", ["1.5 -9 N/A 2e-3", "1,5 0,25 3,5 -2,5", "170 0 NA 182"])
def test_a_quantitative_phenotype_is_skipped(traits):
    rows = "7 1 0 0 1 {} 0 0\n7 2 0 0 2 {} A 0\n7 3 1 2 1 {} A B\n7 4 1 2 2 {} O O\n"
    assert read_people(saved(rows.format(*traits.split()))).observed == ["", "A?", "AB", "OO"]


def test_masked_cells_are_unknown():
    mask = [True, True, False, False]
    columns = {
        "id": [1, 2, 3, 4],
        "father": np.ma.array([4, 4, 1, 1], mask=mask),
        "mother": np.ma.array([3, 3, 2, 2], mask=mask),
        "blood_type": np.ma.array(["A", "B", "AB", "O"], mask=mask),
    }
    lines = ["blood_type,id,father,mother", ",1,,", ",2,,", "AB,3,1,2", "O,4,1,2"]
    records = np.genfromtxt(lines, delimiter=",", names=True, dtype=None, usemask=True)
    for data in (columns, list(zip(*columns.values(), strict=True)), records):
        assert read_people(data) == EXPECTED
