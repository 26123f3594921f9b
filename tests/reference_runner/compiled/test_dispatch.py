import numba
import pytest

from tosa_lower.reference_runner.compiled import dispatch


@pytest.mark.parametrize("problem", [RuntimeError("no locator available"), OSError(28, "full")])
def test_without_a_usable_cache_the_kernels_are_still_compiled(problem, monkeypatch):
    """Numba is replaced, since compiling for real takes seconds."""

    def njit(signature, cache=False, **options):
        if cache:
            raise problem
        return lambda function: "compiled in memory"

    monkeypatch.setattr(numba, "njit", njit)
    assert dispatch.entry_point.__wrapped__() == "compiled in memory"
