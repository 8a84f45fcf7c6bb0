"""The embedded mode: files folded in this process, by the code that the stream app runs.

Each file is a partition of its own, so one that is rewritten or removed takes just its own samples with it. The local
logs, which only grow, share one with all records that carry their own numbers, so that one in two files counts once.
 No step is ever closed, so the order of
the files does not matter.
"""
