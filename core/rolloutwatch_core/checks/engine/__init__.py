"""What the checks are built from.

A step becomes `facts`, and each number in those a point of a `series`. The `history` keeps every series, and the one
`detector` compares its latest steps with earlier ones. A `watch` says which move of which series is trouble. The
`watcher` opens a `change` for each such move and follows it to its end. What needs no statistics is a `condition`.
"""
