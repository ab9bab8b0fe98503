"""Boltzmann machines on one core: the exact fit against ConIII and NumPy, and the sampled fits.

ptmpi's whole call also checks the data, draws 1,024 rows and writes its store. ConIII's exact
solver comes with equations for up to nine variables, so its entry is its pseudo-likelihood.
"""

import warnings

import numpy as np
import scipy
from scipy import linalg, special

import ptmpi
from benchmarks.tools import one_core, show, timed
from ptmpi.apps.boltzmann.data import read_data
from ptmpi.apps.boltzmann.enumeration import feature_moments
from ptmpi.apps.boltzmann.existence import exact_maximum

SIZE, ROWS, REPEATS, SEEDS, L2 = 20, 10_000, 5, 3, 1e-4


def fit(*data, seed=1, **options):
    return ptmpi.boltzmann(*data, seed=seed, threads=1, progress=False, **options)


def all_spins(size):
    return 1.0 - 2 * (np.arange(2**size)[:, None] >> np.arange(size) & 1)


def random_rows():
    generator, spins = np.random.default_rng(0), all_spins(SIZE)
    couplings = np.triu(generator.normal(size=(SIZE, SIZE)), 1) / np.sqrt(SIZE)
    scores = spins @ generator.normal(0, 0.3, SIZE) + ((spins @ couplings) * spins).sum(axis=1)
    return spins[generator.choice(len(spins), ROWS, p=special.softmax(scores))] > 0


def two_modes(size, coupling, rows=ROWS):
    """A Curie-Weiss magnet with about 70% of its rows up, and its mean log-likelihood on them."""
    generator, ups = np.random.default_rng(0), np.arange(size + 1)
    scores = (coupling * (2 * ups - size) ** 2 / 2 + 0.5 * (2 * ups - size)) / size
    totals = scores + np.log(special.comb(size, ups))
    drawn = generator.choice(ups, rows, p=special.softmax(totals))
    truth = scores[drawn].mean() - special.logsumexp(totals)
    return generator.random((rows, size)).argsort(axis=1) < drawn[:, None], truth


def walsh(values, hadamard=linalg.hadamard(32, float)):  # noqa: B008
    """Five bits at a time as matrix products, which is several times faster than butterflies."""
    for _ in range(SIZE // 5):
        values = values.reshape(32, -1).T @ hadamard
    return values.ravel()


def numpy_newton(rows):
    """h and J; Newton's method with every moment from one Walsh-Hadamard transform."""
    spins, (first, second) = 2.0 * rows - 1, np.triu_indices(SIZE, 1)
    masks = np.append(1 << np.arange(SIZE), (1 << first) | (1 << second))
    wanted = np.append(spins.mean(axis=0), (spins.T @ spins)[first, second] / len(rows))

    def evaluate(point):
        table = np.zeros(2**SIZE)
        table[masks] = point
        sums = walsh(np.exp(walsh(table)))
        return (
            point @ wanted - np.log(sums[0]),
            sums[masks] / sums[0],
            sums[masks[:, None] ^ masks] / sums[0],
        )

    point = np.append(np.arctanh(wanted[:SIZE]), np.zeros(len(first)))
    value, means, products = evaluate(point)
    while True:
        step = linalg.solve(products - np.outer(means, means), wanted - means, assume_a="pos")
        if step @ (wanted - means) < 1e-10:
            return point + step
        while (trial := evaluate(point + step))[0] < value:
            step /= 2
        point, (value, means, products) = point + step, trial


def coniii_pseudo(rows):
    for name in ("exp", "cosh", "dot"):  # ConIII takes these from SciPy, which no longer has them
        setattr(scipy, name, getattr(np, name))
    from coniii.solvers import Pseudo

    return Pseudo(2 * rows.astype(int) - 1, iprint=False).solve()


def log_likelihood(rows, point):
    couplings = np.zeros((SIZE, SIZE))
    couplings[np.triu_indices(SIZE, 1)] = point[SIZE:]
    form = np.diag(2 * (couplings + couplings.T).sum(axis=0) - 2 * point[:SIZE]) - 4 * couplings
    return -feature_moments(form, (form * read_data(rows, None, None).moments).sum())[0]


def compare_exact():
    rows = random_rows()
    solvers = {
        "ptmpi, whole call": fit,
        "ptmpi, fit alone": lambda rows: exact_maximum(read_data(rows, None, None)),
        "NumPy Newton": numpy_newton,
        "ConIII Pseudo": coniii_pseudo,
    }
    best, table, ours = fit(rows).log_likelihood, [], None
    for name, solve in solvers.items():
        point = solve(rows)
        seconds = min(timed(solve, rows)[0] for _ in range(REPEATS))
        ours = ours or seconds
        gap = "" if name.startswith("ptmpi") else f"{best - log_likelihood(rows, point):.1e}"
        table.append([name, f"{seconds:.3f}", f"{seconds / ours:.1f}", gap])
    show(
        [f"d = {SIZE}, {ROWS:,} rows", "seconds", "times the whole call", "below the maximum"],
        table,
    )


def compare_on_two_modes():
    """The others get twice the steps, so that they have more time than tempering, not less.

    All maximise the penalised likelihood, so the plain one can come out just above the exact fit's.
    """
    table = []
    for coupling in (2.0, 2.5, 3.0):
        rows = two_modes(24, coupling)[0]
        best = fit(rows, l2=L2).log_likelihood
        for method, steps in {"tempered": 20_000, "pcd": 40_000, "cd": 40_000}.items():
            runs = [
                timed(fit, rows, method=method, l2=L2, steps=steps, seed=n) for n in range(SEEDS)
            ]
            gaps = " ".join(f"{best - run.log_likelihood:.4f}" for _, run in runs)
            table.append([coupling, method, f"{min(seconds for seconds, _ in runs):.2f}", gaps])
    show(
        ["two modes, d = 24: coupling", "method", "seconds", "below the exact fit, by seed"], table
    )


def run(reference):
    warnings.simplefilter("ignore")
    with one_core():
        compare_exact()
        compare_on_two_modes()
        fit(preset="classic", steps=10)
        print(f"The classic experiment: {timed(fit, preset='classic')[0]:.2f} s")
        rows, truth = two_modes(100, 1.6)
        seconds, large = timed(fit, rows, l2=L2)
        print(
            f"d = 100, two modes: {seconds:.1f} s, log-likelihood {large.log_likelihood:.3f} +- "
            f"{large.log_likelihood_error:.3f}; the true model has {truth:.3f}, and the maximum "
            f"is expected {100 * 101 / 4 / ROWS:.3f} above that"
        )
    for method in ("exact", "tempered", "pcd", "cd") if reference else ():
        votes = fit(reference / "rehnquist_1994_2004.csv", drop="term,time", method=method)
        print(f"Rehnquist votes, {method}: {votes.log_likelihood:.11f} a row")
