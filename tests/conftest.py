import os

import pytest
from hypothesis import HealthCheck, settings

_COMMON = {"deadline": None, "suppress_health_check": list(HealthCheck), "database": None}
settings.register_profile("quick", max_examples=25, derandomize=True, **_COMMON)
settings.register_profile("thorough", max_examples=500, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# Test workers already fill the cores, and OpenMP threads that wait on each other slow tiny fits a hundredfold.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def lower_cycle_budgets(monkeypatch, cycles):
    # Imported here, so that NumPy loads after the thread limits above are set.
    from owc_embed.pipeline.verification import CYCLE_BUDGETS

    for name in CYCLE_BUDGETS:
        monkeypatch.setitem(CYCLE_BUDGETS, name, cycles)


@pytest.fixture
def quick_checks(monkeypatch):
    """Runs fewer rows on the emulated CPUs. The host still verifies all of them."""
    lower_cycle_budgets(monkeypatch, 200_000)
