"""Labels, the accumulator, its windows, snapshots and saved state."""
