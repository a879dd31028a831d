import errno
import os
import shlex
from pathlib import Path

import pytest

from smoteopt_ray import InputError, load
from smoteopt_ray.cli import signals
from tests.commands import invoke_cli, invoke_cli_json
from tests.suites.helpers import write_table

SMALL_BUDGET = ("--particles", 2, "--generations", 1)
SEARCH = ("search", "table.csv", "--preset", "joint", "--assess", "none", *SMALL_BUDGET)
INLINE = ("--backend", "inline")


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_file_locks_a_dead_writer_does_not_block_resume(
    tmp_path, monkeypatch, error_number
):
    def refuse_lock(*arguments):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr("fcntl.flock", refuse_lock)
    write_table(tmp_path / "table.csv")
    invoke_cli(*SEARCH, *INLINE, "--out", "run", cwd=tmp_path)
    (tmp_path / "run/result.json").unlink()
    # filelock's marker. It cannot tell that a process on another host is dead.
    (tmp_path / "run/.lock").write_text("1\nanother-host\n")
    assert invoke_cli_json("status", "run", cwd=tmp_path)["status"] == "unfinished"
    assert invoke_cli_json("resume", "run", *INLINE, cwd=tmp_path)["status"] == "finished"


def test_every_resume_hint_can_be_pasted(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(signals, "received_signals", [])
    write_table(tmp_path / "table.csv")
    run, suite = tmp_path / 'it\'s a "$run"', tmp_path / "it's a suite"
    invoke_cli(*SEARCH, *INLINE, "--out", run, cwd=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        signals.handle_signal(2, None)
    signals.received_signals.clear()
    outputs = [(run, capfd.readouterr().err)]
    for name in ("result.json", "model.npz"):
        Path(run, name).unlink()
    outputs.append((run, invoke_cli("status", run, cwd=tmp_path)))
    for command in (lambda: load(run), lambda: invoke_cli("explain", run, cwd=tmp_path)):
        with pytest.raises(InputError) as error:
            command()
        outputs.append((run, str(error.value)))
    arguments = ["table.csv", "--methods", "none", "--time-limit", 0, "--out", suite]
    outputs.append((suite, invoke_cli("suite", *arguments, *INLINE, cwd=tmp_path)))
    for directory, output in outputs:
        hint = output[output.index("smoteopt resume") :].splitlines()[0]
        assert shlex.split(hint) == ["smoteopt", "resume", str(directory)]
