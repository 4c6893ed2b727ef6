"""`--help` shows a value only beside the options that take one."""

import re

import pytest
import typer
from typer.testing import CliRunner

from layergate.cli.main import app


def help_of(*command):
    return CliRunner().invoke(app, [*command, "--help"]).output


@pytest.mark.parametrize("command", ["", *typer.main.get_command(app).commands])
def test_a_flag_shows_no_type(command):
    text = help_of(*command.split())
    assert re.search(r"--help +Show this message", text)
    assert "<bool>" not in text


def test_an_option_that_takes_a_value_still_shows_it():
    text = help_of("build")
    assert re.search(r"--date +DAY +Rebuild this day", text)
    assert re.search(r"--dry-run +Show the days", text)
