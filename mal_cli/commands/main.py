"""The entry point of `mal`: the command tree, shell completion and exit codes."""

import gc
import inspect
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

import click

from .. import __version__
from ..domains import DOMAINS
from ..errors import MalError, OutOfMemoryError, SignalInterrupt
from .analysis import compare_traces, export_traces, show_traces, write_plot
from .experiment import make_experiment_command
from .options import SectionedGroup
from .reproduce import reproduce_group
from .rerun import rerun_trace
from .sweep import sweep_group
from .tune import tune_group

_COMPLETION_VARIABLE = "_MAL_COMPLETE"


def _walk_commands(command: click.Command) -> Iterator[click.Command]:
    """Yield `command` and all its descendants."""
    yield command
    for subcommand in getattr(command, "commands", {}).values():
        yield from _walk_commands(subcommand)


def _build_root_command() -> click.Group:
    root = SectionedGroup(
        "mal",
        commands=[
            *(
                domain.get_command() or make_experiment_command(domain)
                for domain in DOMAINS.values()
            ),
            sweep_group,
            tune_group,
            reproduce_group,
            show_traces,
            compare_traces,
            write_plot,
            export_traces,
            rerun_trace,
        ],
        help="A laboratory for multiagent learning: fast, repeatable, with confidence intervals.",
        context_settings=dict(help_option_names=["-h", "--help"], max_content_width=100),
    )
    click.version_option(__version__, prog_name="mal")(root)
    # By default Click truncates a summary at its first full stop or at the terminal's width.
    for command in _walk_commands(root):
        first_paragraph = inspect.cleandoc(command.help or "").partition("\n\n")[0]
        command.short_help = command.short_help or " ".join(first_paragraph.split())
    return root


_ROOT_COMMAND = _build_root_command()


def _run_shell_completion(instruction: str) -> int:
    """Print the completions or setup script that `instruction` requests. Return the exit code."""
    from click.shell_completion import shell_complete

    for command in _walk_commands(_ROOT_COMMAND):
        for parameter in command.params:
            metavar = (parameter.metavar or str(parameter.name)).upper()
            if metavar.startswith(("FILE", "PATH", "TRACE")):
                parameter.type = click.Path()
    return shell_complete(_ROOT_COMMAND, {}, "mal", _COMPLETION_VARIABLE, instruction)


class _BestEffortStream(io.TextIOWrapper):
    """Ignores write errors, so that a closed stderr does not abort a running experiment."""

    def write(self, text: str) -> int:
        with suppress(OSError):
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()


def _report_failure(message: str, exit_code: int) -> int:
    """Print `message` to stderr as one line, and return `exit_code`."""
    click.echo(" ".join(message.splitlines()), err=True)
    return exit_code


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and return its exit code."""
    if instruction := os.environ.get(_COMPLETION_VARIABLE):
        return _run_shell_completion(instruction)
    if arguments is None:
        arguments = sys.argv[1:]
    try:
        with _ROOT_COMMAND.make_context("mal", list(arguments)) as context:
            _ROOT_COMMAND.invoke(context)
        sys.stdout.flush()
        return 0
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        return _report_failure(f"Error: {error.format_message()}", error.exit_code)
    except MalError as error:
        return _report_failure(f"Error: {error}", error.exit_code)
    except SignalInterrupt as interruption:
        return _report_failure(str(interruption), interruption.exit_code)
    except KeyboardInterrupt:
        return _report_failure("Stopped.", 130)
    except BrokenPipeError:  # as in `mal export | head`; 141 is 128 + SIGPIPE
        return 141
    except MemoryError:
        return _report_failure(f"Error: {OutOfMemoryError()}", 1)
    except UnicodeEncodeError:
        return _report_failure(
            "Error: a file's name is not UTF-8, so it can't be written as text", 2
        )
    except ImportError as error:  # a broken installation, or too little memory to load a library
        return _report_failure(f"Error: {error}", 2 if error.name == "mal_kernels" else 1)
    except OSError as error:
        return _report_failure(f"Error: {error}", 1)


def run() -> None:
    """Configure the process, call `main`, and exit. This is the console script's entry point."""
    # No matrix here is large enough to benefit from BLAS threads, which are slow to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Figures are only written to files, and a backend inherited from a notebook may be missing.
    os.environ["MPLBACKEND"] = "agg"
    # Importing Numba allocates many objects but no garbage, so frequent collections waste time.
    gc.set_threshold(100_000)
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    sys.stderr = _BestEffortStream(
        sys.stderr.buffer, sys.stderr.encoding, "backslashreplace", line_buffering=True
    )
    exit_code = main()
    for stream in sys.stdout, sys.stderr:
        with suppress(OSError):
            stream.flush()
    if exit_code > 128:  # stopped by a signal
        os._exit(exit_code)  # does not join a thread that is still compiling
    gc.freeze()  # skips the slow collection at interpreter shutdown
    sys.exit(exit_code)
