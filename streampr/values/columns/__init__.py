"""The checks and spellings of Polars columns. No other part of `values` imports Polars."""
