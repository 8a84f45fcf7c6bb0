from tests.alerts.rule_file import ALERTS
from tests.support import ROOT


def test_the_manual_names_every_alert():
    page = "".join((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("checks.md", "prometheus.md"))
    assert [name for name in ALERTS if f"`{name}`" not in page] == []
