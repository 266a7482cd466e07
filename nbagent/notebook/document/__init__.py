"""The notebook as something that a model reads and writes."""
