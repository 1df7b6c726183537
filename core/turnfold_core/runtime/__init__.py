"""Background work, paths, masking, and calls back to the host."""
