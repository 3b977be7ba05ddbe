"""Times unmodified scikit-learn and SciPy on Strida's arrays beside NumPy's, and checks that the results agree.

usage: speed.py [PATTERN]    runs the cases whose names match the regular expression

Each library gets its own copy of the inputs. They take turns, and the best time of each is kept. NumPy gets a turn
with one BLAS thread too, since its pool and SciPy's can slow each other many times over.
"""

import os

os.environ["SCIPY_ARRAY_API"] = "1"

import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sklearn
from scipy import fft, signal, special, stats
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import strida as sd

TURNS = 3
# A turn repeats a case for at least this many seconds.
TURN_SECONDS = 0.05
# OpenBLAS's threads spin for about this long after a call, and would take cores from the next turn.
REST_SECONDS = 0.15

rng = np.random.default_rng(0)
LABELS, GUESSES = rng.integers(0, 10, (2, 1_000_000))
# Columns of falling scale keep the principal axes apart, so that both libraries find the same ones.
TABLE = rng.normal(size=(20_000, 200)) * 0.97 ** np.arange(200)
X, Y = rng.normal(size=(2, 2**20))
A, B = rng.normal(size=(2, 1000, 1000))
P, Q = rng.uniform(0.01, 0.99, (2, 1_000_000))


def pca(solver: str) -> Callable[[Any], Any]:
    options = {"power_iteration_normalizer": "QR", "random_state": 0} if solver == "randomized" else {}
    return lambda x: PCA(10, svd_solver=solver, **options).fit_transform(x)


CASES: dict[str, tuple[Callable[..., Any], *tuple[Any, ...]]] = {
    "PCA, full": (pca("full"), TABLE),
    "PCA, covariance_eigh": (pca("covariance_eigh"), TABLE),
    "PCA, randomized": (pca("randomized"), TABLE),
    "LinearDiscriminantAnalysis": (
        lambda x, y: LinearDiscriminantAnalysis().fit(x, y).predict_proba(x),
        TABLE,
        LABELS[:20_000],
    ),
    "Ridge, svd": (lambda x, y: Ridge(solver="svd").fit(x, y).predict(x), TABLE, X[:20_000]),
    "StandardScaler": (lambda x: StandardScaler().fit_transform(x), TABLE),
    "metrics.accuracy_score": (metrics.accuracy_score, LABELS, GUESSES),
    "metrics.f1_score": (lambda y, z: metrics.f1_score(y, z, average="macro"), LABELS, GUESSES),
    "metrics.log_loss": (metrics.log_loss, LABELS % 2, P),
    "metrics.r2_score": (metrics.r2_score, X, Y),
    "metrics.mean_squared_error": (metrics.mean_squared_error, X, Y),
    "metrics.mean_absolute_error": (metrics.mean_absolute_error, X, Y),
    "metrics.pairwise.cosine_similarity": (metrics.pairwise.cosine_similarity, TABLE[:2000]),
    "metrics.pairwise.euclidean_distances": (metrics.pairwise.euclidean_distances, TABLE[:2000], TABLE[2000:4000]),
    "metrics.pairwise.rbf_kernel": (metrics.pairwise.rbf_kernel, TABLE[:2000]),
    "fft.fft": (fft.fft, X + 1j * Y),
    "fft.rfft": (fft.rfft, X),
    "fft.fftn": (fft.fftn, A + 1j * B),
    "fft.irfft": (fft.irfft, A + 1j * B),
    "fft.dct": (fft.dct, A),
    "special.logsumexp": (lambda x: special.logsumexp(x, axis=1), A),
    "special.softmax": (lambda x: special.softmax(x, axis=1), A),
    "special.log_softmax": (lambda x: special.log_softmax(x, axis=1), A),
    "special.erf": (special.erf, X),
    "special.expit": (special.expit, X),
    "special.xlogy": (special.xlogy, P, Q),
    "special.rel_entr": (special.rel_entr, P, Q),
    "special.gammaln": (special.gammaln, P),
    "stats.describe": (lambda x: stats.describe(x)[2:], A),
    "stats.zscore": (stats.zscore, A),
    "stats.skew": (stats.skew, A),
    "stats.gmean": (stats.gmean, P),
    "stats.entropy": (stats.entropy, P, Q),
    "stats.pearsonr": (lambda x, y: tuple(stats.pearsonr(x, y)), A, B),
    "stats.ttest_ind": (lambda x, y: tuple(stats.ttest_ind(x, y)), A, B),
    "stats.rankdata": (stats.rankdata, X),
    "stats.quantile": (lambda x: stats.quantile(x, 0.3, axis=1), A),
    "stats.mode": (lambda x: tuple(stats.mode(x)), LABELS),
    "signal.fftconvolve": (signal.fftconvolve, X, Y[:1001]),
    "signal.fftconvolve, 2-d": (signal.fftconvolve, A, B[:31, :31]),
    "signal.oaconvolve": (signal.oaconvolve, X, Y[:101]),
    "signal.hilbert": (signal.hilbert, X),
    "signal.resample": (lambda x: signal.resample(x, 2**19), X),
    "signal.welch": (signal.welch, X[:100_000]),
    "signal.detrend": (signal.detrend, A),
}


def parts(result: Any) -> Iterator[Any]:
    yield from result if isinstance(result, tuple) else [result]


def turn(function: Callable[..., Any], inputs: list[Any]) -> float:
    time.sleep(REST_SECONDS)
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        sd.eval([part for part in parts(function(*inputs)) if isinstance(part, sd.Array)])
        times.append(time.perf_counter() - start)
    return min(times)


def compare(name: str, function: Callable[..., Any], *inputs: Any) -> None:
    theirs, ours = [np.array(x) for x in inputs], [sd.asarray(x, copy=True) for x in inputs]
    error = max(
        np.max(np.abs(np.asarray(got) - expected)) / np.max(np.abs(expected))
        for got, expected in zip(parts(function(*ours)), parts(function(*theirs)), strict=True)
    )
    numpy = strida = np.inf
    for _ in range(TURNS):
        numpy, strida = min(numpy, turn(function, theirs)), min(strida, turn(function, ours))
        with threadpool_limits(1):
            numpy = min(numpy, turn(function, theirs))
    print(f"| `{name}` | {numpy * 1e3:.1f} | {strida * 1e3:.1f} | {numpy / strida:.2f} | {error:.0e} |", flush=True)
    if not error < 1e-9:
        sys.exit(f"{name}: the results differ")


def main() -> None:
    sklearn.set_config(array_api_dispatch=True)
    print("| Case | NumPy, ms | Strida, ms | Speed-up | Difference |\n|---|--:|--:|--:|--:|")
    for name, case in CASES.items():
        if re.search(sys.argv[1] if sys.argv[1:] else "", name):
            compare(name, *case)


if __name__ == "__main__":
    main()
