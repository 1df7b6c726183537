"""Everything that decides what a request becomes. Knows nothing of JSON-RPC or a terminal."""
