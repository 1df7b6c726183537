"""The one tool. It reads the originals of one project."""

from pathlib import Path
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from turnfold import VERSION
from turnfold.agents.base import MCP_NAME

_DESCRIPTION = (
    "Reads the exact original of a folded part of this conversation, by the fold's id. With"
    " `query` instead, searches everything that was folded in this project."
)


def serve(folder: Path) -> None:
    server = MCPServer(MCP_NAME, version=VERSION, log_level="ERROR")

    @server.tool(
        description=_DESCRIPTION,
        annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
        meta={"anthropic/alwaysLoad": True},  # Claude Code would hide it behind a search
        structured_output=False,
    )
    async def recall(
        id: str = "",
        query: str = "",
        offset: Annotated[int, Field(ge=0, le=1 << 40, description="Where to go on.")] = 0,
    ) -> str:
        return await _page(folder, id, query, offset)

    server.run()


async def _page(folder: Path, form_id: str, query: str, offset: int) -> str:
    # The agent waits for this server to start, and most sessions never recall.
    from turnfold_core.engine import Engine
    from turnfold_core.protocol import InitializationOptions, RecallParams, UserError

    engine = Engine(folder, InitializationOptions(watch=True))
    try:
        page = await engine.recall(RecallParams(id=form_id, query=query, offset=offset))
    except UserError as error:
        raise ToolError(str(error)) from None
    finally:
        await engine.close()
    text = page.text.encode(errors="replace").decode()  # MCP carries no lone surrogates
    if page.next_offset is None:
        return text
    return f"{text}\n\n[There is more: call again with offset {page.next_offset}.]"
