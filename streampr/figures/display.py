from streampr.figures.snapshot import as_html, as_text

__all__ = ["as_html", "as_text"]
