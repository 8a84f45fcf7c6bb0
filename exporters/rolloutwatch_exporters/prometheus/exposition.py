"""Series as Prometheus's text. It is kept by metric, so that parts can be written once and joined many times."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from prometheus_client import Metric as Family
from prometheus_client import generate_latest
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from rolloutwatch_exporters.prometheus.metrics import Metric
from rolloutwatch_exporters.prometheus.values import Labels, Series

Text = dict[Metric, bytes]
"""Each metric's lines, without its heading."""

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_number: Callable[[float], str] = floatToGoString


class _Empty(Collector):
    def __init__(self, metric: Metric) -> None:
        self._family = Family(metric.full_name.removesuffix("_total"), metric.meaning, metric.kind)

    def collect(self) -> Iterable[Family]:
        return [self._family]


@cache
def _heading(metric: Metric) -> bytes:
    return generate_latest(_Empty(metric))


def text_of(series: Iterable[Series]) -> Text:
    """The library would write the same, but it checks every name again in every line, which is far slower."""
    lines: dict[Metric, list[str]] = {}
    for metric, labels, value in series:
        template = _template(metric, labels[-1] if metric.kind == "histogram" else "")
        lines.setdefault(metric, []).append(template(_number(value), *_escaped(labels)))
    return {metric: "".join(own).encode() for metric, own in lines.items()}


@cache
def _template(metric: Metric, part: str) -> Callable[..., str]:
    """It takes the value, and then the labels. A histogram's `part` is "count", "sum" or a bucket's bound."""
    suffix = part and (f"_{part}" if part in ("count", "sum") else "_bucket")
    names = (*metric.labels, "le") if suffix == "_bucket" else metric.labels
    pairs = ",".join(f'{name}="{{{names.index(name) + 1}}}"' for name in sorted(names))
    return (metric.full_name + suffix + (pairs and "{{" + pairs + "}}") + " {0}\n").format


@lru_cache(maxsize=256)
def _escaped(labels: Labels) -> list[str]:
    return [label.translate(_ESCAPES) for label in labels]


def joined(texts: Iterable[Text], last: bytes) -> bytes:
    lines = {metric: [_heading(metric)] for metric in Metric}
    for text in texts:
        for metric, part in text.items():
            lines[metric].append(part)
    return b"".join([*(part for parts in lines.values() if len(parts) > 1 for part in parts), last])
