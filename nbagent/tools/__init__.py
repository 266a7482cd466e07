"""Tools: their definition, the objects that they take and give, built-ins, skills and MCP."""
