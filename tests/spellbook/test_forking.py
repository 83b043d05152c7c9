import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")

# It ignores the first request to stop, and its first run fails.
CHILD = """
    import os, pathlib, signal, sys, time
    print(sys.argv[1:], repr(os.read(0, 10)), os.getsid(0) == os.getpid(), flush=True)
    if not pathlib.Path("failed").exists():
        pathlib.Path("failed").touch()
        raise RuntimeError("the first run")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    pathlib.Path("ready").touch()
    time.sleep(60)
"""
# In a process of its own, because the tests' has threads and connections.
SUPERVISOR = """
    import pathlib, sys
    from spellbook.runtime.supervisor import Program, Supervisor

    sys.path.append(sys.argv[1])
    folder = pathlib.Path(sys.argv[1])
    supervisor, command = Supervisor(folder), [sys.executable, "-m", "child", "--word"]
    options = {"cwd": folder}
    supervisor.start(Program("child", command, is_forked=True, grace_seconds=0.1, options=options))
    supervisor.wait_until((folder / "ready").exists, "The child", seconds=20)
    supervisor.stop()
    print(supervisor.children[0].process.poll())
"""


def test_a_fork_has_its_own_log_and_no_input_and_is_restarted_and_killed(tmp_path):
    (tmp_path / "child.py").write_text(textwrap.dedent(CHILD))
    command = [sys.executable, "-c", textwrap.dedent(SUPERVISOR), tmp_path]
    done = subprocess.run(command, input="typed", capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("-9\n", "")
    log = (tmp_path / "child.log").read_text()
    assert log.count("['--word'] b'' True\n") == 2
    assert "RuntimeError: the first run" in log
