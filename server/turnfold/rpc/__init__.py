"""JSON-RPC on stdio. The only package that imports pygls."""
