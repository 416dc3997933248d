"""The metrics that judge scores, with or without labels, by those of a baseline."""
