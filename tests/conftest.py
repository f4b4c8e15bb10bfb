import pytest
from hypothesis import HealthCheck, settings

from mal_cli.commands.main import main

pytest.register_assert_rewrite("helpers")

from helpers import CommandResult  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Every test runs in its own empty directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def mal(capsys):
    """A function that runs `mal COMMAND_LINE EXTRA_ARGUMENTS...` in this process."""

    def run_command(command_line, *extra_arguments):
        capsys.readouterr()
        exit_code = main([*command_line.split(), *map(str, extra_arguments)])
        return CommandResult(exit_code, *capsys.readouterr())

    return run_command


@pytest.fixture
def unspecialised(monkeypatch):
    """Compile-time constants become run-time values, so one kernel serves every variant."""
    from mal_kernels.runtime import specialisation

    def make_plain_constructor(record_class, constant_items):
        constant_values = dict(constant_items)
        names = [name for name in record_class._fields if name not in constant_values]
        return lambda *values: record_class(
            **constant_values, **dict(zip(names, values, strict=True))
        )

    monkeypatch.setattr(specialisation, "_create_specialised_class", make_plain_constructor)
