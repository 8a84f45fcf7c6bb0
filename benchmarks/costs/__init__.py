"""What rolloutwatch costs, beside its peers, on simulated samples and a real Kafka. `make bench` runs it."""
