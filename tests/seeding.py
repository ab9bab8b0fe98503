"""Runs that are given no seed, such as the manual's examples, must not pass or fail by chance."""

import os
import random
import secrets


def repeat_fresh_seeds():
    secrets.randbits = random.Random(os.environ.get("PTMPI_TESTS_SEED", "0")).getrandbits
