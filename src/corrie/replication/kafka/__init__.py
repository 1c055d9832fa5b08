"""Kafka's topics as tables: compacted topics, and Debezium's change events."""
