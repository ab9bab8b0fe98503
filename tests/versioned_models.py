"""Functions whose bytecode differs between Python versions. Valid in Python 3.11.

Run as a script with ptmpi 0.2.0, it prints their fingerprints, which tests/stores keeps.
"""

import json
import math
import sys

import numpy as np

from ptmpi.kernels.fingerprint import lasting_fingerprint

OFFSET, SCALE, WEIGHTS = 1.25, 3.0, np.arange(3.0)


def use_negative_constant(x):
    return -0.5 * x[0] ** 2


def use_folded_constants(x):
    return x[0] * -(2.5**2) + 1 / 3


def use_tuple_assignment(x):
    mean, width = 1.5, 2.5
    return -(((x[0] - mean) / width) ** 2)


def use_comprehension(x):
    terms = [SCALE * math.cos(value) for value in x]
    return -0.25 * np.sum(np.array(terms)) + OFFSET


def use_nested_defaults(x):
    def square(value, factor=-0.75):
        return factor * value**2

    return square(x[0])


def use_exception_handler(x):
    try:
        value = math.log(x[0])
    except ValueError:
        value = -OFFSET
    return value * SCALE + use_negative_constant(x) * WEIGHTS[1]


FUNCTIONS = {name: value for name, value in globals().items() if name.startswith("use_")}

if __name__ == "__main__":
    digests = {name: lasting_fingerprint(function) for name, function in FUNCTIONS.items()}
    print(json.dumps({"{}.{}".format(*sys.version_info): digests}))
