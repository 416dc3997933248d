"""The one door for values: labels, scores, weights, times, ids and segments are checked here."""
