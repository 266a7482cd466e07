"""An MCP server's tools, as a toolkit."""
