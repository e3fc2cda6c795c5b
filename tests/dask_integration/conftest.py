import dask
import pytest
from distributed import Client, LocalCluster

# An idle cluster would otherwise use CPU time throughout the tests.
NO_MONITORING = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "2s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


@pytest.fixture(scope="session")
def cluster_options():
    return {
        "host": "127.0.0.1",
        "protocol": "tcp",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "silence_logs": 100,
        "memory_limit": None,
        "threads_per_worker": 1,
    }


@pytest.fixture(scope="package")
def shared_client(cluster_options):
    with (
        # On a busy machine, restarting a killed worker can exceed the default timeout.
        dask.config.set(NO_MONITORING | {"distributed.deploy.lost-worker-timeout": "300s"}),
        LocalCluster(n_workers=2, **cluster_options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    """Run the test on the cluster. Tests without this fixture use the threaded scheduler."""
    with dask.config.set(scheduler=shared_client), shared_client.as_current():
        yield shared_client


@pytest.fixture
def small_chunk_limit(monkeypatch):
    """Make LDA take several passes over a small matrix."""
    monkeypatch.setattr("fisherkit._dask.lda.MAX_CHUNK_BYTES", 400_000)
