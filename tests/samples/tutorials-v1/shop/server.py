"""A small MCP server for the tutorial on skills and MCP."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")


@server.tool()
def opening_hours(city: str) -> str:
    """When the shop in a city is open."""
    return {"ghent": "9:00 to 18:00", "turin": "10:00 to 19:30"}.get(city.lower(), "There is no shop there.")


if __name__ == "__main__":
    server.run()
