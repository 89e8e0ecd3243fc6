"""The `streamfilter` command."""

import gc
import sys

import typer

from streamfilter.cli.configs import check, schema, simulate, stationary
from streamfilter.cli.daemon import demo, run, worker
from streamfilter.cli.inference import decode, replay, score, smooth
from streamfilter.cli.learning import evaluate, fit

COMMANDS = (
    demo, run, check, replay, simulate, fit, evaluate,
    smooth, decode, score, stationary, worker, schema,
)  # fmt: skip

app = typer.Typer(
    help="Beliefs about what is really going on, from noisy sensor messages.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for _command in COMMANDS:
    app.command()(_command)


def main() -> None:
    """Exit with 2 for a bad config and 1 for any other failure that a user can mend."""
    from streamfilter.common.errors import ConfigError, Failure

    # Nearly all that we allocate is freed by reference counts, or lives until we exit.
    gc.set_threshold(100_000)
    try:
        app(prog_name="streamfilter")
    except (ConfigError, Failure) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    finally:
        gc.freeze()
