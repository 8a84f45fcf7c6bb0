"""The one configuration file. docs/configuration.md explains each key."""

import sys
from typing import Annotated

import msgspec

from rolloutwatch_core.checks.engine.rule import doc
from rolloutwatch_core.checks.settings import ConfigError, DiagnosisConfig
from rolloutwatch_core.schema.file_settings import FilesConfig
from rolloutwatch_core.schema.settings import DAY, NonNegative, Positive, Section
from rolloutwatch_core.state.row_settings import RowsConfig
from rolloutwatch_core.state.settings import FoldConfig

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class ExportConfig(Section, frozen=True):
    recent_steps: Annotated[NonNegative, doc("How many of the latest steps get series of their own.")] = 20
    finished_seconds: Annotated[NonNegative, doc("How long a finished run stays exported.")] = 900
    idle_seconds: Annotated[Positive, doc("How long a silent run stays exported.")] = DAY


class Config(DiagnosisConfig, frozen=True):
    fold: FoldConfig = FoldConfig()
    export: ExportConfig = ExportConfig()
    rows: RowsConfig = RowsConfig()
    files: FilesConfig = FilesConfig()


def parse_config(text: str) -> Config:
    try:
        return msgspec.convert(tomllib.loads(text), Config)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise ConfigError(str(error)) from None
