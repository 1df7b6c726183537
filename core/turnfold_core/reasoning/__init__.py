"""Zips the plain reasoning of open models into short traces."""
