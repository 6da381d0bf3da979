"""How near the estimates of dimension come to known truths: python -m benchmarks.accuracy."""
