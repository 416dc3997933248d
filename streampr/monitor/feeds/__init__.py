"""Follow a source as it grows, and hand on whole lines with a position to resume from."""
