"""A billing system, as an MCP server over stdio. It records nothing, but its log names the run that called it."""

import logging
import secrets

import untaken
from mcp.server.mcpserver import Context, MCPServer

untaken.tag_logs()
logging.basicConfig(level=logging.INFO, format="%(name)s run=%(untaken_run_id)s %(message)s")
log = logging.getLogger("billing")
server = MCPServer("billing")


@server.tool()
def refund(charge_id: str, amount: int, context: Context) -> dict[str, str]:
    """Returns an amount to the card that paid a charge."""
    with untaken.activate(context.request_context.meta):
        refund_id = f"re_{secrets.token_hex(4)}"
        log.info("refunded %d of %s as %s", amount, charge_id, refund_id)
    return {"refund_id": refund_id}


if __name__ == "__main__":
    server.run()
