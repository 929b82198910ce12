"""An agent on the official Python SDK: `agent.py MODE URL|COMMAND...`. It prints what it saw."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(mode: str, first: str, *rest: str) -> None:
    command = StdioServerParameters(command=first, args=list(rest), env=dict(os.environ))
    progress = []

    async def note(done: float, total: float | None, message: str | None) -> None:
        progress.append(done)

    async with Client(command if rest else first, mode=mode) as client:
        tools = await client.list_tools()
        drove = await client.call_tool("drive", {"x": 3}, progress_callback=note)
        frame = await client.call_tool("camera")
        seen = {
            "version": client.protocol_version,
            "tools": [tool.name for tool in tools.tools],
            "drove": drove.structured_content,
            "progress": progress,
            "frame": frame.content[0].mime_type,
        }
    print(json.dumps({"seen": seen}))


asyncio.run(main(*sys.argv[1:]))
