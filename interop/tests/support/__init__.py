"""The two ends of an interop test: labgate behind the official MCP SDK, and the node-opcua server."""
