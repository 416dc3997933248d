"""The errors and tests that need the models, or the group, of each row together."""
