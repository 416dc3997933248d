"""The files, pages and metrics that a monitor puts out."""
