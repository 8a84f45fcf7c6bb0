import pytest

from rolloutwatch import notices


@pytest.fixture(autouse=True)
def _every_warning_is_new(monkeypatch):
    monkeypatch.setattr(notices, "_last_said", {})
