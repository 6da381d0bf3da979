"""What is near what, in any metric, exactly, and how far that can be trusted."""
