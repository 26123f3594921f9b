import numpy as np
import pytest


@pytest.fixture
def rng(request):
    """The generator of a test that is marked `seeded`."""
    return np.random.default_rng(request.param)
