import pytest

from tests.deployment import Deployment


@pytest.fixture
def deployment(tmp_path, broker, prefix):
    with Deployment(tmp_path, broker.address, prefix) as started:
        yield started
