"""What shows the summaries: Prometheus metrics, the API and the page."""
