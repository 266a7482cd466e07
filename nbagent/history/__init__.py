"""Conversations: the tree, what of it is sent, and its files."""
