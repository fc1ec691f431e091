import subprocess
import sys

from jobs.registry import COMMANDS


def test_each_row_leads_to_the_command_of_its_name():
    assert [command.name for command in COMMANDS.values()] == list(COMMANDS)


def test_the_shell_lists_the_commands_without_importing_them():
    program = "import sys; from bot.cli.main import main; main(); print(*sys.modules, file=sys.stderr)"
    ran = subprocess.run([sys.executable, "-c", program, "help"], capture_output=True, text=True, check=True)
    assert all(command.summary in ran.stdout for command in COMMANDS.values())
    assert {"pydantic", "jobs.triage", "bot.wiring"}.isdisjoint(ran.stderr.split())
