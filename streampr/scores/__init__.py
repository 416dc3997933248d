"""Hold scores in order: sorted runs, a memory budget with spilling, and a coarse grid."""
