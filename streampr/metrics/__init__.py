"""Pure functions from counts to numbers."""
