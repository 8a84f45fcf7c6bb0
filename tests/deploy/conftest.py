import json

import pytest

from tests.deploy.chart import Release, install_kinds
from tests.services.install import program
from tests.services.kubernetes import ApiServer
from tests.support import ROOT, run_program


@pytest.fixture(scope="module")
def services():
    """Those of deploy/compose.yaml, as Compose itself reads them."""
    result = run_program(program("docker-compose"), "--file", ROOT / "deploy/compose.yaml", "config", "--format=json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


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
