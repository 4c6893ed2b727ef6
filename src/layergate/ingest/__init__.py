"""Fetches rows from databases and Kafka, and lands them as the files that the buffer layer reads."""
