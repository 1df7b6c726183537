"""The bill and the status."""
