"""The figures of the stored rows: of the window, and of each period."""
