"""The stages of a request, of a reply and of a repair."""
