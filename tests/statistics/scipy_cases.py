"""Prints scipy.json: fixed differences with the p-values that SciPy gives them."""

import json

import numpy as np
from scipy import stats

SAMPLED = 2_000_000
rng = np.random.default_rng(1)


def permuted(differences, resamples, tolerance):
    result = stats.permutation_test(
        (np.array(differences),),
        np.mean,
        permutation_type="samples",
        n_resamples=resamples,
        batch=20_000,
        rng=rng,
    )
    return {"differences": differences, "p": result.pvalue, "tolerance": tolerance}


def passes(wins, losses, size=1):
    return {
        "differences": [size] * wins + [-size] * losses + [0] * 3,
        "p": stats.binomtest(wins, wins + losses).pvalue,
        "tolerance": 1e-12,
    }


def drawn(tasks, gain, digits):
    return rng.normal(gain, 0.2, tasks).round(digits).tolist()


exact = [
    [1, 1, 1, 1, 1],
    [1, 1, 1, 1, 1, 1, 0, 0],
    [0.5, -0.25, 0.25, 0.75, 0, 0.5, -0.5, 1],
    [-0.1, -0.2, 0.3, -0.4, -0.1, -0.3, -0.2, 0.1, -0.5],
    drawn(12, 0.1, 2),
    drawn(16, -0.1, 9),
]
sampled = [drawn(45, 0.06, 2), drawn(36, 0.07, 9), drawn(80, 0.04, 9)]
cases = [permuted(differences, np.inf, 1e-12) for differences in exact]
cases += [passes(15, 5), passes(31, 18), passes(20, 20), passes(17, 8, 1 / 37)]
cases += [permuted(differences, SAMPLED, 0.002) for differences in sampled]
print("[\n" + ",\n".join(json.dumps(case) for case in cases) + "\n]")
