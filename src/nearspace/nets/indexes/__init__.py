"""Search structures that need only the triangle inequality."""
