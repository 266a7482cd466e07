"""The model protocol, and the models that implement it."""
