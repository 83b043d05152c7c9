"""The MCP server. Only `protocol` and `stdio` import the SDK, and only when they are needed."""
