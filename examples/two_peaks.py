"""The frequency of a sine wave sampled too sparsely: a posterior with aliased peaks.

python examples/two_peaks.py
mpiexec -n 4 ptmpi sample examples/two_peaks.py:model
"""

import numpy as np
from scipy import stats

import ptmpi

generator = np.random.default_rng(0)
times = np.arange(20) + generator.normal(0, 0.02, 20)
observed = {"t": times, "y": np.sin(2.0 * times + 1) + generator.normal(0, 0.5, 20)}


def log_likelihood(x, data):
    frequency, phase, noise = x
    residuals = data["y"] - np.sin(frequency * data["t"] + phase)
    return -0.5 * np.sum((residuals / noise) ** 2) - len(residuals) * np.log(
        noise * np.sqrt(2 * np.pi)
    )


prior = {
    "frequency": stats.uniform(0, 2 * np.pi),
    "phase": stats.uniform(0, 2 * np.pi),
    "noise": stats.halfnorm(0, 1),
}
model = ptmpi.Posterior(log_likelihood, prior, data=observed)

if __name__ == "__main__":
    print(ptmpi.sample(model, seed=1))
