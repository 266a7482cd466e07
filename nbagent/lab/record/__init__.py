"""`nbagent record`: run notebooks, and save their recordings and outputs."""
