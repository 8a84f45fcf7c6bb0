"""The rules as the configuration sets them for one run, and for each of its sources."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from rolloutwatch_core.checks.reading import classifier
from rolloutwatch_core.checks.rule import Rule
from rolloutwatch_core.checks.rules import RULES
from rolloutwatch_core.config import Config


class Rulebook:
    def __init__(self, run: str, config: Config) -> None:
        self.findings = config.findings
        self.classify = classifier(config.stop_reasons)
        self.checks = config.checks_for(run)
        self.checks_for = cache(lambda source: config.checks_for(run, source or None))
        self.rules = [kind(getattr(self.checks, kind.check), self.classify) for kind in RULES]

    def by_source(self, rule: Rule[Any]) -> Callable[[str], Rule[Any]]:
        """Gives the very same rule for a source, unless an override sets it apart."""

        @cache
        def rule_for(source: str) -> Rule[Any]:
            settings = getattr(self.checks_for(source), rule.check)
            return rule if settings == rule.settings else type(rule)(settings, self.classify)

        return rule_for

    def is_training(self, split: str) -> bool:
        return any(fnmatchcase(split.lower(), pattern.lower()) for pattern in self.findings.training_splits)
