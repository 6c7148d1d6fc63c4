"""The MCP server. Its flaw: no tool makes a notebook."""

from mcp.server import MCPServer

from evx.targets.demo import sdk

server = MCPServer("notes", log_level="ERROR")


@server.tool()
def create_note(title: str) -> str:
    """Make a note, and give its id."""
    return str(sdk.create_note(title, [])["id"])


@server.tool()
def archive_note(id: str) -> str:
    """Archive a note."""
    return str(sdk.update_note(id, archived=True)["id"])


if __name__ == "__main__":
    server.run()
