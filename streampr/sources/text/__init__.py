"""The parsers of text: CSV, JSON, and workbooks by way of CSV."""

from streampr.sources.text.layout import layout_of, text_pieces

__all__ = ["layout_of", "text_pieces"]
