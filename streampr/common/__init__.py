"""Small pieces that every part shares: errors, units, array types and safe file writing."""
