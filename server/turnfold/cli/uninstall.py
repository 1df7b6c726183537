import click

from turnfold.cli import terminal
from turnfold.cli.agreement import agreed
from turnfold.setup.removal import Uninstalling, delete_stored_data, stored_data
from turnfold_core.runtime import paths


@click.command("uninstall")
@click.option(
    "--delete-store/--keep-store",
    default=None,
    help="Whether to delete the originals and figures of every session. --yes alone keeps them.",
)
@click.option("--yes", "-y", is_flag=True, help="Ask nothing.")
def command(delete_store: bool | None, yes: bool) -> None:
    """Take back every setup, stop the proxy, and offer to delete the store.

    Shows what will change, and asks first. turnfold's own settings stay, and so does the program,
    which your package manager removes.

    \b
    Examples:
      turnfold uninstall
      turnfold uninstall --yes --delete-store
    """
    work = agreed(Uninstalling, asks=not yes)
    work.apply()
    if work.failures:
        raise click.ClickException(f"{'; '.join(work.failures)}. Put that right, and run it again.")
    if work.changes:
        terminal.say("Every setup is undone. Restart any agent that is running.")
    if stored_data():
        question = f"Delete {paths.store()}, with every session's originals and figures, for good?"
        if delete_store or (delete_store is None and not yes and click.confirm(question)):
            delete_stored_data()
            terminal.say("The store is deleted.")
        else:
            terminal.say(f"The store stays, at {paths.store()}.")
    if paths.global_settings().exists():
        terminal.say(f"Your settings stay, at {paths.global_settings()}.")
    terminal.say("Now remove the program as you installed it, with pip, pipx or uv.")
