import os
import signal
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job inherits an ignored SIGINT, which would disable the interrupt tests.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def corpus():
    """The directory of other people's networks, formats and tables."""
    directory = os.environ.get("LIKELIER_CORPUS")
    if not directory:
        pytest.skip("LIKELIER_CORPUS is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="session")
def local_cluster():
    """Starts worker processes that listen on loopback only."""
    from distributed import LocalCluster

    return partial(
        LocalCluster,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    )
