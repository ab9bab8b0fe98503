"""The command for pedigrees."""

import argparse

from ptmpi.cli.options import Command, add_sampling, assignments, count


def _add_pedigree(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("data", metavar="FILE", help="a CSV of id,father,mother,blood_type, or a LINKAGE file")
    add(
        "--frequencies",
        type=assignments,
        required=True,
        metavar="A=P,B=Q,O=R",
        help="of the alleles among founders; they must sum to 1",
    )
    add(
        "--table-size",
        type=count,
        metavar="N",
        help="larger tables draw more relatives together, at more cost a step (216)",
    )
    add_sampling(command)


COMMANDS = {
    "pedigree": Command(
        _add_pedigree,
        "find the ABO genotype probabilities in a pedigree",
        "ptmpi pedigree examples/family.csv --frequencies A=0.3,B=0.1,O=0.6",
    ),
}
