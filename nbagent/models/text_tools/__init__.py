"""Tools described in the prompt, for a model that has no native calls."""
