"""The parsers of text: CSV, JSON, and workbooks by way of CSV."""
