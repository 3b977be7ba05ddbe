"""Unmodified scikit-learn and SciPy compute with Strida's arrays, and agree with what they give for NumPy's."""

import numpy as np
import pytest
import sklearn
from reference import draw
from scipy import fft, signal, special, stats
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import strida as sd

LABELS, GUESSES = draw("int64", (2, 2000), low=0, high=3)
TABLE = draw("float64", (2000, 12), 1) * 0.7 ** np.arange(12) + 0.1 * np.sin(LABELS[:, None] * np.arange(12))
X, Y = draw("float64", (2, 2000), 2)


def pca(solver):
    return lambda x: PCA(3, svd_solver=solver, power_iteration_normalizer="QR", random_state=0).fit_transform(x)


CASES = {
    **{f"pca_{solver}": (pca(solver), TABLE) for solver in ("full", "covariance_eigh", "randomized")},
    "discriminant": (lambda x, y: LinearDiscriminantAnalysis().fit(x, y).predict_proba(x), TABLE, LABELS),
    "f1": (lambda y, z: metrics.f1_score(y, z, average=None), LABELS, GUESSES),
    "r2": (lambda y, z: metrics.r2_score(y, z, multioutput="raw_values"), TABLE, TABLE[::-1]),
    "distances": (metrics.pairwise.euclidean_distances, TABLE[:50], TABLE[50:90]),
    "rfftn": (fft.rfftn, TABLE),
    "logsumexp": (lambda x: special.logsumexp(x, axis=1), TABLE),
    "rel_entr": (special.rel_entr, abs(X), abs(Y)),
    "erf": (special.erf, X),
    "ttest": (lambda x, y: stats.ttest_ind(x, y).pvalue, TABLE[:900], TABLE[900:]),
    "rankdata": (stats.rankdata, LABELS),
    "mode": (lambda x: stats.mode(x).count, LABELS),
    "fftconvolve": (signal.fftconvolve, X, Y[:31]),
    "hilbert": (signal.hilbert, X),
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_an_array_with_numpy_s_values(name):
    function, *inputs = CASES[name]
    expected = function(*inputs)
    with sklearn.config_context(array_api_dispatch=True):
        got = function(*(sd.asarray(x, copy=True) for x in inputs))
    assert isinstance(got, sd.Array)
    np.testing.assert_allclose(np.asarray(got), expected, rtol=0, atol=1e-11 * np.max(np.abs(expected)), strict=True)
