"""Stands in for Grafana: fills in variables, asks Prometheus, and applies a panel's transformations."""

import json
import re
from urllib.parse import urlencode

from tests.services.web import get

RATE_SECONDS = 600
_BUILT_IN = {"$__range": "600s", "$__interval": "1s", "$__rate_interval": f"{RATE_SECONDS}s"}


class Viewer:
    """Looks at the moment `at`."""

    def __init__(self, prometheus, at, **variables):
        self._prometheus, self._at = prometheus, at
        self._variables = _BUILT_IN | {f"${{{name}:raw}}": value for name, value in variables.items()}

    def query(self, expr):
        results = self._prometheus.query_range(self._filled(expr), self._at, self._at)
        return [(labels, value) for labels, [(_, value)] in results]

    def choices(self, variable):
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        url = f"{self._prometheus.url}/api/v1/label/{label}/values?{urlencode({'match[]': self._filled(series)})}"
        return sorted(json.loads(get(url))["data"])

    def show(self, panel):
        """A stat's number, a time chart's last values by legend, or the rows of a table or a Trend panel."""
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
        rows = [{"Time": self._at, **labels, "Value": value} for labels, value in self.query(target["expr"])]
        for transformation in panel["transformations"]:
            rows = _TRANSFORMATIONS[transformation["id"]](rows, transformation["options"])
        if panel["type"] == "trend":
            return [{"step": row.pop(panel["options"]["xField"]), **row} for row in rows]
        return rows

    def _filled(self, expr):
        return re.sub(r"\$(\w+|\{.*?\})", lambda found: self._variables[found[0]], expr)


def _legend(template, labels):
    return re.sub(r"\{\{(\w+)\}\}", lambda found: labels[found[1]], template)


def _pivot(rows, options):
    down, across, pivoted = options["rowField"], options["columnField"], {}
    for row in rows:
        cells = pivoted.setdefault(row[down], {f"{down}\\{across}": row[down]})
        assert row[across] not in cells, "Grafana would keep only one of two values"
        cells[row[across]] = row[options["valueField"]]
    return list(pivoted.values())


def _convert(rows, options):
    [conversion] = options["conversions"]
    field, convert = conversion["targetField"], {"number": float}[conversion["destinationType"]]
    return [row | {field: convert(row[field])} for row in rows]


def _sort(rows, options):
    return sorted(rows, key=lambda row: row[options["sort"][0]["field"]])


def _organize(rows, options):
    def organized(row):
        kept = [name for name in row if not options["excludeByName"].get(name)]
        return {options["renameByName"].get(name, name): row[name] for name in sorted(kept, key=order.__getitem__)}

    order = options["indexByName"]
    return [organized(row) for row in rows]


_TRANSFORMATIONS = {"groupingToMatrix": _pivot, "convertFieldType": _convert, "sortBy": _sort, "organize": _organize}
