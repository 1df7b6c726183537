import gc

import click


@click.command("serve")
def command() -> None:
    """Speak JSON-RPC on stdio, with LSP's framing and lifecycle.

    \b
    Example, as an agent would spawn it:
      turnfold serve
    """
    gc.disable()  # it only slows the imports; the server switches it back on
    from turnfold.rpc.server import serve

    serve()
