"""Messages as text: in full, shortened for a model to read, or as notes made without a model."""
