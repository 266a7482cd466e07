"""The panel: a frame, and one module for each of its tabs."""
