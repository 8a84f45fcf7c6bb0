"""The embedded mode: files folded in this process, by the code that the stream app runs.

Each file is a partition of its own, so one that is rewritten or removed takes just its own samples with it. The local
logs, which only grow, share one, so that a batch in two of them counts once. No step is ever closed, so the order of
the files does not matter.
"""
