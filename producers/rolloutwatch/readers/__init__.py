"""Reads rollouts from files.

A *container* (JSON Lines, a JSON document, CSV, Parquet) yields rows. A *format* (our samples, or a framework's dump)
turns rows into samples. Both are detected by content. To add a format, subclass `Format` and list it in `formats.py`.
"""
