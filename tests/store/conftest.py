import pytest

from tests.store.serving import Serving


@pytest.fixture
def serving(tmp_path):
    with Serving(tmp_path) as serving:
        yield serving
