"""What the vector methods share: coordinates that bound a metric, and a balanced split of them."""
