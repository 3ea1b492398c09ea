"""Remove real rain from photos, and train and evaluate the networks that do it."""

import argparse
import errno
import importlib
import logging
import signal
from collections.abc import Callable, Sequence

from prrn_jax import __version__
from prrn_jax.cli.process import set_up_process
from prrn_jax.errors import UserError
from prrn_jax.progress import ConsoleHandler
from prrn_jax.runtime import on_stop_signals

COMMANDS = ("derain", "train", "synthesize", "lift", "score", "evaluate", "describe", "export", "weights")
log = logging.getLogger("prrn_jax")


def _interrupt(number: int) -> None:
    """End as Ctrl-C does, so that unfinished files are cleared away."""
    raise KeyboardInterrupt(number)


def guarded(command: Callable[[], int | None]) -> int:
    """Run a command with messages on stderr. A user's mistake ends in one line and a non-zero status."""
    set_up_process()
    log.handlers, log.propagate = [ConsoleHandler()], False
    log.setLevel(logging.INFO)
    try:
        with on_stop_signals(_interrupt):
            return command() or 0
    except UserError as error:
        log.error("error: %s", error)
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        full = error.errno == errno.ENOSPC or "disk is full" in str(error)
        log.error("error: %s%s.%s", error.strerror or error, place, " Free some space and run this again." * full)
    except KeyboardInterrupt as interrupt:
        log.error("Interrupted.")
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    return 1


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    formatting = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("prrn", description=__doc__, epilog="example: prrn derain photo.jpg -o out.jpg")
    parser.add_argument("--version", action="version", version=f"prrn-jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"prrn_jax.cli.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(
            name, help=text.splitlines()[0], description=text, formatter_class=formatting, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args, rest = parser.parse_known_args(argv)
    if rest and args.command != "train":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    args.overrides = rest
    return guarded(lambda: args.run(args))
