"""Every setting with its default and meaning, as the reference configuration and as the manual's tables."""

import json
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import msgspec

from generate.text import WIDTH, descriptions, table, wrapped
from rolloutwatch_core.checks import CATALOGUE
from rolloutwatch_core.checks.engine.rule import CheckConfig
from rolloutwatch_core.checks.rules.rule import UserRule
from rolloutwatch_core.config import Config
from rolloutwatch_core.text.scanners import Scanner

_SECTIONS = {
    name: getattr(Config(), name)
    for name in Config.__struct_fields__
    if name not in ("checks", "overrides", "rules", "scanners")
}

_EXAMPLES = {"severity": '"warning"', "max_lag": "4"}
"""For keys that have no default, since TOML has no null."""

_HEAD = """\
# Every setting, at its default. Pass a file with --config or ROLLOUTWATCH_CONFIG, and state only what you change.
# A list that you give replaces the default one. Shares are fractions of 1, and so are rises: 0.2 is 20 points.
# docs/configuration.md is the manual. `make generate` writes this file."""

_OVERRIDES = """\
# Overrides match the names of runs and sources by glob. Later ones win.
#
# [[overrides]]
# run = "swe-*"
# source = "browser"
# checks.tool_errors.share = 0.5
# checks.truncation.severity = "info"
#
# [[overrides]]
# run = "swe-32b"
# steps = [400, 450]
# checks.reward_drop.mute = true

# Your own rules, on any metric of a step.
#
# [[rules]]
# name = "format"
# metric = "extra/format_ok/mean"
# below = 0.9
# advice = "Look at the chat template."

# Your own scanners, which flag what the policy writes. Workers need this file too.
#
# [[scanners]]
# name = "reads_answers"
# pattern = 'cat .*answers\\.json'
# in = ["tool_calls"]\
"""


class Setting(NamedTuple):
    key: str
    default: object
    meaning: str


def settings_of(section: msgspec.Struct) -> Iterator[Setting]:
    meanings = descriptions(type(section))
    for key, default in msgspec.structs.asdict(section).items():
        yield Setting(key, sorted(default) if isinstance(default, frozenset) else default, meanings[key])


def reference() -> str:
    sections = [_toml_section(name, section) for name, section in _SECTIONS.items()]
    checks = [
        wrapped(f"{check.words.meaning}.", "# ") + "\n" + _toml_section(f"checks.{name}", check.settings())
        for name, check in CATALOGUE.items()
    ]
    return "\n\n".join([_HEAD, *sections, *checks, _OVERRIDES]) + "\n"


def _toml_section(name: str, section: msgspec.Struct) -> str:
    return "\n".join([f"[{name}]", *map(_toml_setting, settings_of(section))])


def _toml_setting(setting: Setting) -> str:
    key, default, meaning = setting
    line = f"{key} = {json.dumps(default)}"
    if default is None:
        line, meaning = f"# {key} = {_EXAMPLES.get(key, '...')}", f"{meaning} It is unset by default."
    if len(beside := f"{line:<32}  # {meaning}") <= WIDTH:
        return beside
    if len(line) > WIDTH:
        line = "\n".join([f"{key} = [", wrapped(json.dumps(default)[1:-1] + ",", "    "), "]"])
    return wrapped(meaning, "# ") + "\n" + line


def _cells(setting: Setting) -> tuple[str, str, str]:
    default = setting.default
    if isinstance(default, list | tuple | dict):
        shown = ", ".join(f"`{item}`" for item in default) or "none"
    else:
        shown = "none" if default is None else json.dumps(default)
    return f"`{setting.key}`", shown, setting.meaning


def _section_table(section: msgspec.Struct) -> str:
    return table(["Key", "Default", "Meaning"], map(_cells, settings_of(section)))


def _checks_table() -> str:
    """Checks that share their settings share their rows."""
    alike: dict[type[CheckConfig], list[str]] = {CheckConfig: ["Every check"]}
    for name, check in CATALOGUE.items():
        if check.settings is not CheckConfig:
            alike.setdefault(check.settings, []).append(f"`{name}`")
    rows = []
    for kind, names in alike.items():
        common = () if kind is CheckConfig else CheckConfig.__struct_fields__
        own = [setting for setting in settings_of(kind()) if setting.key not in common]
        rows += [("" if place else ", ".join(names), *_cells(setting)) for place, setting in enumerate(own)]
    return table(["Check", "Key", "Default", "Meaning"], rows)


def _entries_table(kind: type[msgspec.Struct]) -> str:
    meanings, fields = descriptions(kind), msgspec.structs.fields(kind)
    settings = [Setting(one.encode_name, None if one.required else one.default, meanings[one.name]) for one in fields]
    return table(["Key", "Default", "Meaning"], map(_cells, settings))


def _signals_table() -> str:
    return table(["Key", "Default"], (_cells(setting)[:2] for setting in settings_of(_SECTIONS["signals"])))


TABLES = {
    "checks": _checks_table,
    "rules": partial(_entries_table, UserRule),
    "scanners": partial(_entries_table, Scanner),
    **{name: partial(_section_table, section) for name, section in _SECTIONS.items()},
    "signals": _signals_table,
}
