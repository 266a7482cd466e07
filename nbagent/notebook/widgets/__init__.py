"""Approval buttons, and the controls that they share with the panel."""
