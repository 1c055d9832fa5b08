"""Settings under which Hypothesis draws the same examples on every machine."""

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.internal.conjecture import providers

from tests.rounds import SEED

# Hypothesis also draws from the literals of whichever modules are imported. The examples would then
# change with each edit, and with the tests that happened to run first in the same process.
providers.HypothesisProvider._local_constants = providers.Constants()

seeded = seed(SEED)


def options(examples):
    """A failure is not shrunk, which would take hours."""
    return settings(
        max_examples=examples,
        stateful_step_count=14,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
