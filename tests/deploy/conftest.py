import pytest

from tests.deploy.chart import Release, install_kinds
from tests.services.kubernetes import ApiServer


@pytest.fixture(scope="package")
def plain_cluster(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("plain-cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def cluster_with_operators(tmp_path_factory, shared):
    """It has the kinds of the Prometheus operator and of Strimzi."""
    with ApiServer(tmp_path_factory.mktemp("cluster-with-operators")) as cluster:
        folders = (shared / "schemas" / name for name in ("prometheus-operator", "strimzi"))
        install_kinds(cluster, *(path.read_text() for folder in folders for path in folder.glob("*.yaml")))
        yield cluster


@pytest.fixture
def release(plain_cluster):
    return Release(plain_cluster)
