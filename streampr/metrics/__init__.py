"""The mathematics: pure functions from sorted scores to numbers.

Start at sample.py, the rows that a metric folds over, and corners.py, the counts behind most
metrics. baseline/ has what compares rows with earlier ones, and rowwise/ what needs each row's
models or group together. figures/catalogue/ gives the results their names.
"""
