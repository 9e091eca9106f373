"""Arrays to power, enrichment, a screening funnel and simulated trials."""
