"""The models that turnfold talks about and talks to."""
