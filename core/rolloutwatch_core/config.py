"""The one configuration file. docs/configuration.md explains each key."""

import sys
from typing import Annotated

import msgspec

from rolloutwatch_core.stop_classes import StopClasses

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DAY = 86_400

Positive = Annotated[int, msgspec.Meta(gt=0)]
NonNegative = Annotated[int, msgspec.Meta(ge=0)]


class ConfigError(ValueError):
    """A setting is wrong. The message names it."""


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FoldConfig(Section, frozen=True):
    window_seconds: Positive = 300
    open_steps: Positive = 32
    close_grace_seconds: NonNegative = 15
    close_idle_seconds: Positive = DAY
    history_seconds: Positive = 90 * DAY


class ExportConfig(Section, frozen=True):
    recent_steps: NonNegative = 20
    finished_seconds: NonNegative = 900
    idle_seconds: Positive = DAY


class Config(Section, frozen=True):
    fold: FoldConfig = FoldConfig()
    export: ExportConfig = ExportConfig()
    stop_reasons: StopClasses = StopClasses()


def parse_config(text: str) -> Config:
    try:
        return msgspec.convert(tomllib.loads(text), Config)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise ConfigError(str(error)) from None
