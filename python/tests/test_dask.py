"""Strida's arrays as the chunks of Dask's."""

import gc
import runpy
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from reference import draw, exports
from test_habits import assert_agrees, listed

import strida as sd

EXAMPLE = Path(__file__).parents[1] / "examples/dask_gram.py"

# `x` and `y` are chunked both ways, `t` only by rows, and `s` is a plain array of the chunks' kind.
CASES = """
x + y * 2; np.exp(x) > y; x - s; s / x; np.add(x, s); np.where(x > 0, x, y); x.clip(-1, 1); x.round(1)
x.astype("float32"); x.sum(); x.sum(0); x.prod(1); x.mean(0); x.var(); x.std(1, ddof=1); x.min(0); x.max()
(x > 3).any(1); x.cumsum(0); da.nansum(x, 0); da.nanmean(x, 1); da.nanstd(x); da.nanmax(x, 0); da.median(x, 0)
da.isclose(x, y); da.count_nonzero(x > 0); x.T @ y; x.dot(y.T); da.tensordot(x, y, (0, 0)); da.einsum("ij,ik->jk", x, y)
da.linalg.norm(x, axis=0); da.cov(x); x[1:9:2, ::-1]; x[3]; x[[7, 0, 4]]; x.reshape(6, 2, 6); x.rechunk((5, 6))
da.concatenate([x, y]); da.stack([x, y], 1); da.diff(x); da.roll(x, 2, 0); da.tril(x)
x.map_overlap(lambda block: block * 2, 1, boundary="reflect"); da.zeros_like(x) + x; da.fft.fft(t)
abs(da.linalg.qr(t)[1]); da.linalg.svd(t)[1]; da.histogram(x, 4, (-4, 4))[0]; x.argmax(0)
"""


def run(case, convert):
    s, other = convert(draw("float64", (12, 6))), convert(draw("float64", (12, 6), seed=1))
    x, y, t = da.from_array(s, (4, 3)), da.from_array(other, (4, 3)), da.from_array(s, (6, 6))
    return eval(case, {"np": np, "da": da}, {"x": x, "y": y, "t": t, "s": other}).compute(scheduler="sync")


@pytest.mark.parametrize("case", listed(CASES))
def test_dask_computes_on_strida_s_chunks(case):
    with exports() as seen:
        got = run(case, sd.array)
    assert [shape for shape, _ in seen if 0 not in shape] == []
    assert_agrees(got, run(case, np.array))


@pytest.mark.parametrize("case", ["da.percentile(x[:, 0], [10, 50])", "x.argmin()", "x.topk(2)", "da.unique(x // 2)"])
def test_what_needs_numpy_s_help_gives_the_same_answer(case):
    np.testing.assert_allclose(np.asarray(run(case, sd.array)), run(case, np.array), rtol=1e-14)


@pytest.mark.cpu_only
@pytest.mark.parametrize("order", ["strida, dask.array", "dask.array, strida"])
def test_the_chunk_type_is_registered_whichever_comes_first(order):
    code = f"import {order}; x = strida.ones(2); print(type(dask.array.ones(2) + x).__module__, dask.array.__loader__)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.startswith("dask.array.core <_frozen_importlib_external.SourceFileLoader")


@pytest.mark.cpu_only
def test_importing_strida_imports_neither_dask_nor_numpy():
    code = "import sys, strida; hash(strida.int8); print(sorted({'dask', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


@pytest.mark.cpu_only
def test_workers_keep_to_their_budgets_and_never_convert_a_chunk(tmp_path, monkeypatch):
    # The workers cannot import this file, so what they run is defined here, and sent whole.
    def listen(dask_worker):
        seen = dask_worker.exports = []
        sys.addaudithook(lambda event, details: event == "strida.export" and seen.append(details))

    def report(dask_worker):
        spilled = dask_worker.data.cumulative_metrics["disk-read", "count"]
        sd.eval(sd.ones(1 << 20) + 1)
        pooled = sd.memory_use()["pooled"]
        gc.collect()
        return list(dask_worker.exports), spilled > 0, sd.num_threads(), sd.memory_use()["pooled"] < pooled

    def convert_one(dask_worker):
        np.asarray(sd.ones(3))
        return dask_worker.exports

    monkeypatch.delenv("STRIDA_NUM_THREADS", raising=False)
    # Dask gives its workers one thread unless this is set. It then sets it here too, which the patch undoes.
    monkeypatch.setenv("OMP_NUM_THREADS", "")
    monkeypatch.delenv("OMP_NUM_THREADS")
    example = runpy.run_path(str(EXAMPLE))
    gram, x = example["gram"], example["tall_matrix"](12, (5000, 32), "float64")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "local_directory": tmp_path,
        "memory_limit": "1GB",
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        client.run(listen)
        client.run(lambda dask_worker: setattr(dask_worker.data.fast, "n", x.nbytes // 4))
        with exports() as seen:
            got = gram(x.persist()).compute()
        assert not seen
        assert list(client.run(report).values()) == [([], True, 1, True)] * 2
        assert list(client.run(convert_one).values()) == [[((3,), sd.float64)]] * 2
    whole = np.concatenate([example["read_block"](number, (5000, 32), "float64", np.asarray) for number in range(12)])
    assert isinstance(got, sd.Array)
    np.testing.assert_allclose(np.asarray(got), gram(whole), rtol=1e-10)


@pytest.mark.cpu_only
def test_the_example_runs():
    output = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, check=True).stdout
    assert output.startswith("Array([[1. , 0.7, 0.7, 0.7],\n       [0.7, 1. , 0.5, 0.5],")
