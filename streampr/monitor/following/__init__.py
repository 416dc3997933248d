"""The readers of growing files, folders, pipes and Kafka topics."""
