"""Every format that we read."""

from rolloutwatch.readers.art import Art
from rolloutwatch.readers.base import Fields, Format
from rolloutwatch.readers.debug_dumps import DebugDump
from rolloutwatch.readers.relax import RelaxResults
from rolloutwatch.readers.samples import Samples
from rolloutwatch.readers.tau2 import Tau2
from rolloutwatch.readers.trl import TrlCompletions
from rolloutwatch.readers.verifiers import VerifiersResults
from rolloutwatch.readers.verifiers_traces import VerifiersTraces
from rolloutwatch.readers.verl import Verl

FORMATS: tuple[type[Format], ...] = (
    Tau2,
    Art,
    VerifiersTraces,
    DebugDump,
    RelaxResults,
    TrlCompletions,
    VerifiersResults,
    Verl,
    Samples,
)
"""Our own comes last: dumps share some of its keys."""


def format_of(row: Fields) -> type[Format] | None:
    return next((kind for kind in FORMATS if kind.recognises(row)), None)
