"""The figures of provisional periods, corrected for the labels that are still to come.

`estimator` is the entry point. It learns label `delays` from finished periods, derives
`corrections` for each waiting one, computes its `weighted_figures`, and amends the `tables`.
"""
