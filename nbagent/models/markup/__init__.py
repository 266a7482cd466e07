"""What a model's template writes around its words, where the server left it in: reasoning, calls, tokens."""
