import os

import numpy as np
import pytest
from reference import LARGE, SMALL

# SciPy reads this when it is imported, and otherwise turns every array into NumPy's.
os.environ["SCIPY_ARRAY_API"] = "1"


@pytest.fixture(autouse=True)
def _numpy_follows_ieee_quietly():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=[SMALL, LARGE], ids=["small", "large"])
def shape(request):
    return request.param
