"""Searching for a better system prompt and better descriptions."""
