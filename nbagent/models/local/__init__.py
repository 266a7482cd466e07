"""The embedded model: its weights, its engine, and help for weights that are new to tools."""
