"""A file of races for each part of the library. Each imports its peers only when it runs."""
