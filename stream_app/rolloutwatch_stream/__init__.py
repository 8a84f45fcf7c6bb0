"""The Faust app that folds samples into per-step summaries, exactly once."""
