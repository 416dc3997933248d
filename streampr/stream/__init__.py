"""The accumulator, with its windows, its per-event engine and its saved state."""
