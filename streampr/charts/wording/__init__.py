"""What a report says, whatever its format: sentences, cards and tables, the worst first."""
