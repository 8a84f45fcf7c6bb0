"""The manual's tables of fields, metrics, checks and alerts, and the checks' entries in the runbook."""

import re

from msgspec import inspect as types

from generate.text import descriptions, table, wrapped
from rolloutwatch_core.aggregate.metrics import DEFINITIONS
from rolloutwatch_core.checks import CATALOGUE, Check
from rolloutwatch_core.schema import curve_names as names
from rolloutwatch_core.schema.sample import FIELDS, Sample
from rolloutwatch_exporters.prometheus.metrics import PREFIX, Metric

_TYPE_NAMES = {types.StrType: "text", types.IntType: "integer", types.FloatType: "number", types.BoolType: "bool"}


def fields() -> str:
    meanings = descriptions(Sample)
    own = [field for field in types.type_info(Sample).fields if field.name in FIELDS]
    return table(["Field", "Type", "Meaning"], [(f"`{one.name}`", _named(one.type), meanings[one.name]) for one in own])


def step_metrics() -> str:
    return table(["Key", "Meaning"], [(f"`{one.key}`", one.meaning) for one in DEFINITIONS.values()])


def prometheus_metrics() -> str:
    rows = [
        (f"`{one.full_name.removeprefix(PREFIX)}`", one.kind, ", ".join(one.labels), _without_scope(one.meaning))
        for one in Metric
    ]
    return table(["Name", "Type", "Labels", "Meaning"], rows)


def _without_scope(meaning: str) -> str:
    """The manual says once which step each prefix of a name stands for."""
    rest = re.sub(r"^(In a recent|In the latest|For one source in the latest) step: ", "", meaning)
    return rest[0].upper() + rest[1:]


def checks() -> str:
    rows = [
        (_linked(one.name, one), f"`{one.words.alert}`" if one.words.alert else "", one.words.meaning, one.words.needs)
        for one in CATALOGUE.values()
    ]
    return table(["Check", "Alert", "Finds that", "Needs"], rows)


def runbook_entries() -> str:
    return "\n\n".join(map(_runbook_entry, CATALOGUE.values()))


def _runbook_entry(check: Check) -> str:
    facts = [
        wrapped(f"**Check `{check.name}` fires when:** {check.words.fires_on}", "- ", "  "),
        wrapped(f"**It is quiet for:** {check.words.quiet_for}", "- ", "  "),
    ]
    return "\n\n".join([f"## {check.heading}", "\n".join(facts), check.words.runbook.strip()])


def _named(kind: types.Type) -> str:
    match kind:
        case types.UnionType():
            return " or ".join(_named(one) for one in kind.types if not isinstance(one, types.NoneType))
        case types.DictType():
            return f"name → {_named(kind.value_type)}"
        case types.ListType():
            return f"list of {_named(kind.item_type)}"
        case types.StructType():
            return "`{" + ", ".join(field.name for field in kind.fields) + "}`"
    return _TYPE_NAMES[type(kind)]


def _linked(name: str, check: Check) -> str:
    return f"[`{name}`](runbook.md#{check.heading.lower()})"


def curve_names() -> str:
    rows = [
        (key if " " in key else f"`{key}`", ", ".join(f"`{name}`" for name in usual if name != key))
        for key, usual in names.NAMES.items()
    ]
    return table(("Ours", "The trainers'"), rows)
