"""Results as HTML and as text, in pure functions."""
