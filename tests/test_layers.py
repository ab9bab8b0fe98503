"""Imports point down the layers, never up."""

import ast
from pathlib import Path

import pytest

import ptmpi

PACKAGE = Path(ptmpi.__file__).parent
LAYERS = [
    "errors",
    "kernels",
    "backends tempering",
    "parallel store",
    "engine",
    "apps testing",
    "display",
    "api",
    "cli dimod",
    "__init__ __main__",
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names.split()}
ONLY_IN = {
    "mpi4py": "parallel/mpi.py",
    "cuda": "backends/cuda/",
    "numba_cuda_mlir": "backends/cuda/",
    "zarr": "store/",
    "numcodecs": "store/",
    "rich": "display/",
    "matplotlib": "display/",
}


def imports(source):
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "source", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE))
)
def test_imports_respect_the_layers(source):
    place = source.relative_to(PACKAGE)
    layer = place.parts[0].removesuffix(".py")
    for top, *rest in imports(source):
        assert str(place).startswith(ONLY_IN.get(top, ""))
        if top == "ptmpi":
            assert HEIGHT[rest[0]] <= HEIGHT[layer]
            assert layer != "apps" or rest[0] != "parallel"
