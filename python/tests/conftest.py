import numpy as np
import pytest
from reference import LARGE, SMALL


@pytest.fixture(autouse=True)
def _numpy_follows_ieee_quietly():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=[SMALL, LARGE], ids=["small", "large"])
def shape(request):
    return request.param
