"""`serve --ingest`: from the body of a request to durable batches. docs/ingest.md describes it."""
