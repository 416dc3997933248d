"""The mathematics: pure functions from sorted scores to numbers.

Start at sample.py, the rows that a metric folds over, and corners.py, the counts behind most
metrics. figures/catalogue/ gives the results their names.
"""
