"""A robot's MCP server on the official Python SDK, for both generations: `robot.py stdio|http`."""

import json
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("robot", log_level="ERROR")


@server.tool()
async def drive(x: int, context: Context) -> dict[str, int]:
    await context.report_progress(x)
    return {"x": x}


@server.tool()
def camera() -> Image:
    return Image(data=b"a frame", format="png")


if sys.argv[1] == "http":
    listener = socket.create_server(("127.0.0.1", 0))
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}), flush=True)
    app = server.streamable_http_app()
    config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=0)
    uvicorn.Server(config).run([listener])
else:
    server.run()
