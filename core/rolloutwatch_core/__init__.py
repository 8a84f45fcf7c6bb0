"""Samples, summaries, the fold and the checks: values in, values out."""
