"""Stands in for Grafana: fills in variables, asks Prometheus, and has Grafana's own library transform the answer."""

import json
import re
from urllib.parse import urlencode

from tests.services.web import get

NO_DATA = "No data"
RATE_SECONDS = 600
_BUILT_IN = {"$__range": "600s", "$__interval": "1s", "$__rate_interval": f"{RATE_SECONDS}s"}


class Viewer:
    """Looks at the moment `at`."""

    def __init__(self, prometheus, transform, at, **variables):
        self._prometheus, self._transform, self._at = prometheus, transform, at
        self._variables = _BUILT_IN | {f"${{{name}:raw}}": value for name, value in variables.items()}

    def query(self, expr):
        results = self._prometheus.query_range(self._filled(expr), self._at, self._at)
        return [(labels, value) for labels, [(_, value)] in results]

    def choices(self, variable):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        url = f"{self._prometheus.url}/api/v1/label/{label}/values?{urlencode({'match[]': self._filled(series)})}"
        return sorted(json.loads(get(url))["data"])

    def show(self, panel):
        """A stat's number, a time chart's last values by legend, a table's rows, or a Trend panel's rows or message."""
        if panel["type"] == "timeseries":
            lines = [
                (_legend(target["legendFormat"], labels), value)
                for target in panel["targets"]
                for labels, value in self.query(target["expr"])
            ]
            assert len(dict(lines)) == len(lines), "two lines have one name"
            return dict(lines)
        [target] = panel["targets"]
        assert target["instant"]
        if panel["type"] == "stat":
            [(_, value)] = self.query(target["expr"])
            return value
        assert target["format"] == "table"
        table = _table(self.query(target["expr"]), self._at)
        fields = self._transform(table, panel["transformations"])
        return _trend(fields, panel["options"]["xField"]) if panel["type"] == "trend" else _rows(fields)

    def _filled(self, expr):
        return re.sub(r"\$(\w+|\{.*?\})", lambda found: self._variables[found[0]], expr)


def _legend(template, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda found: labels[found[1]], template)


def _table(results, at):
    """The fields that Grafana's Prometheus data source makes of an answer. An empty answer has none."""
    if not results:
        return []
    names = dict.fromkeys(name for labels, _ in results for name in sorted(labels))
    return [
        {"name": "Time", "type": "time", "values": [1000 * at] * len(results)},
        *(
            {"name": name, "type": "string", "values": [labels.get(name, "") for labels, _ in results]}
            for name in names
        ),
        {"name": "Value", "type": "number", "values": [value for _, value in results]},
    ]


def _rows(fields):
    """Without the empty cells."""
    names = [field["name"] for field in fields]
    rows = zip(*(field["values"] for field in fields), strict=True)
    return [{name: cell for name, cell in zip(names, row, strict=True) if cell is not None} for row in rows]


def _trend(fields, x_name):
    """The Trend panel is in no npm package, so its demands are repeated here, from `prepSeries` in Grafana's source."""
    x = next((field for field in fields if field["name"] == x_name), None)
    if x is None:
        return f"Unable to find field: {x_name}"
    assert x["type"] == "number"
    assert x["values"] == sorted(x["values"])
    lines = [field for field in fields if field is not x and field["type"] == "number"]
    if not lines:
        return "Cannot visualize data" if x["values"] else NO_DATA
    return _rows([x | {"name": "step"}, *lines])
