"""What a cell shows: static outputs, the live view of a run, and what tools print."""
