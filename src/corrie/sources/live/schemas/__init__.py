"""Kafka values whose schemas are in a Schema Registry: Avro, Protobuf and JSON."""
