"""Models behind HTTP: addresses, connections, and what a failure means."""
