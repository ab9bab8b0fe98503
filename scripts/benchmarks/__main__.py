import argparse
import contextlib
import importlib
import tempfile
from pathlib import Path

NAMES = [
    "trajectories",
    "catalogue",
    "maps",
    "branches",
    "search",
    "scaling",
    "coordinator",
    "coverage",
    "posteriors",
    "spins",
    "ground_states",
    "reject",
    "boltzmann",
    "pedigree",
    "features",
    "limits",
]
BY_NAME_ONLY = ["cuda", "cores"]  # they need a GPU, and many cores

parser = argparse.ArgumentParser(prog="scripts/bench")
parser.add_argument(
    "names",
    nargs="*",
    metavar="NAME",
    help=f"of {', '.join(NAMES)} (all), or {', '.join(BY_NAME_ONLY)}",
)
parser.add_argument(
    "--reference", type=Path, help="the folder of reference data; see docs/benchmarks.md"
)
arguments = parser.parse_args()
if unknown := set(arguments.names) - {*NAMES, *BY_NAME_ONLY}:
    parser.error(f"there is no benchmark {', '.join(unknown)}")
reference = arguments.reference and arguments.reference.absolute()

for name in arguments.names or NAMES:
    module = importlib.import_module(f"benchmarks.{name}")
    print(f"\n== {name}: {module.__doc__.splitlines()[0]}", flush=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        module.run(reference)
