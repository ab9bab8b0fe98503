"""A model's fingerprint follows its meaning, not the Python version."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from support import TESTS
from versioned_models import FUNCTIONS

from ptmpi.apps.spins.terms import terms_from
from ptmpi.kernels.compiler import kernel
from ptmpi.kernels.fingerprint import fingerprint, lasting_fingerprint, use_fingerprint_version
from ptmpi.kernels.functions import compile_function

RELEASED_DIGESTS = json.loads((TESTS / "stores" / "fingerprints-version-1.json").read_text())


def define_function(source):
    namespace = {"__name__": "user_model"}
    exec(source, namespace)
    return namespace["f"]


@pytest.mark.parametrize("python_version", RELEASED_DIGESTS)
def test_released_fingerprints_of_every_python_are_reproduced(python_version):
    with use_fingerprint_version(1, python_version):
        digests = {name: lasting_fingerprint(function) for name, function in FUNCTIONS.items()}
        changed = lasting_fingerprint(lambda x: -0.6 * x[0] ** 2)
    assert digests == RELEASED_DIGESTS[python_version]
    assert changed not in digests.values()


def test_the_current_fingerprint_is_stable():
    """Stores hold these digests. Python 3.12 to 3.15 all give this value."""
    assert lasting_fingerprint(FUNCTIONS) == "8b6d6ca2882b0b7c3ec1cdb21ade2fae"


def test_a_changed_number_operator_or_name_changes_the_fingerprint():
    bodies = [
        "x[0] * -0.5 if x[0] < 50 else (1.5, 2.5)[x[1]]",
        "x[0] * 0.5 if x[0] < 50 else (1.5, 2.5)[x[1]]",
        "x[0] * -0.5 if x[0] < 51 else (1.5, 2.5)[x[1]]",
        "x[0] * -0.5 if x[0] > 50 else (1.5, 2.5)[x[1]]",
        "x[0] * -0.5 if x[0] < 50 else (1.5, 2.6)[x[1]]",
        "x[0] * -0.5 if x[0] < 50 else abs((1.5, 2.5)[x[1]])",
    ]
    digests = {lasting_fingerprint(define_function(f"def f(x): return {body}")) for body in bodies}
    assert len(digests) == len(bodies)


@pytest.mark.parametrize(
    ("statement", "expression"),
    [
        ("import math", "math.exp(x)"),
        ("from numpy import exp", "exp(x)"),
        ("import {package}", "{package}.exp(x)"),
        ("import {package}.inner", "{package}.inner.apply(x)"),
        ("from {package}.inner import apply", "apply(x)"),
    ],
)
@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_a_lazy_import_compiles_like_an_eager_one(statement, expression, tmp_path, monkeypatch):
    package = f"package_{tmp_path.name[-1]}"
    Path(package).mkdir()
    Path(package, "__init__.py").write_text("lazy from math import exp")
    Path(package, "inner.py").write_text("lazy import math\ndef apply(x): return math.exp(x)")
    monkeypatch.syspath_prepend(tmp_path)
    source = f"{statement}\ndef f(x): return {expression}".format(package=package)
    lazy_function = define_function(f"lazy {source}")
    digests = fingerprint(lazy_function), lasting_fingerprint(lazy_function)
    compiled = compile_function(lazy_function)
    assert kernel(lambda x: compiled(x))(1.0) == pytest.approx(np.e)
    eager_function = define_function(source)
    assert digests == (fingerprint(eager_function), lasting_fingerprint(eager_function))


def test_a_stored_graph_with_sparse_ids_keeps_its_vertex_numbers():
    edges = {(100_001, 100_002): 1}
    assert terms_from(edges).size == 2
    with use_fingerprint_version(1, "3.11.9"):
        assert terms_from(edges).size == 100_003
