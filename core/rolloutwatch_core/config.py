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


class IngestConfig(Section, frozen=True):
    records_per_second: Annotated[Positive, doc("The most lines or batches that `serve --ingest` takes.")] = 10_000
    bytes_per_second: Annotated[Positive, doc("The same in bytes, after decompression: 16 MiB.")] = 16 * 2**20


class Config(DiagnosisConfig, frozen=True):
    fold: FoldConfig = FoldConfig()
    export: ExportConfig = ExportConfig()
    rows: RowsConfig = RowsConfig()
    files: FilesConfig = FilesConfig()
    ingest: IngestConfig = IngestConfig()


def parse_config(text: str) -> Config:
    try:
        return msgspec.convert(tomllib.loads(text), Config)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise ConfigError(str(error)) from None
