"""The checks: pure functions of a run's summaries and a clock. docs/checks.md describes them.

`rules/` says what each check counts and how much is too much. A `Watch` pools steps until a rule has its evidence, a
`Track` decides whether a source or the whole split is to blame, and a `Replay` feeds them only the steps that changed.
"""

from rolloutwatch_core.checks.catalogue import CATALOGUE, Check
from rolloutwatch_core.checks.diagnoser import Diagnoser

__all__ = ["CATALOGUE", "Check", "Diagnoser"]
