"""Drivers carry out the steps that the loop yields: blocking, awaitable, or for many runs at once."""
