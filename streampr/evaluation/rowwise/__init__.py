"""Paired tests of models and figures by group, which need each row's columns together.

The sorted scores of an evaluation no longer say which row they came from. So under `compare` or
`group` the rows are also kept as they are read (kept_rows.py). For each way of splitting them into
sets (splits.py) they are shuffled by score (shuffle.py), and every row learns its influence on the
areas (sweep.py). Those are summed by row (comparisons.py), or by group (group_sums.py).
analysis.py runs it all.
"""
