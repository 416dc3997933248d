"""Vega-Lite specifications of each chart, and the rows that they draw."""
