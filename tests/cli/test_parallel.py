"""Workers that die, workers elsewhere, and shards."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import psutil

from nnx_verify.cli import checking

MANY = "".join(f"@check\ndef test_law{n}(): return {{'pid': os.getpid()}}\n" for n in range(8))


def test_killed_and_hung_workers_are_blamed_on_their_laws(cli):
    killed = "@check\ndef test_killed(): os.kill(os.getpid(), signal.SIGKILL)\n"
    cli.suite(killed + "@check\ndef test_hung(): time.sleep(600)\n" + MANY)
    result = cli("run", "--", "--timeout=2", workers=2)
    assert result.status == 1
    failed = [id for id, status in result.findings.items() if status != "passed"]
    assert failed == ["toy.hung", "toy.killed"], result.text
    assert len(result.findings) == 10
    assert "the worker died" in result.details["toy.hung"]


LATE_NEWS_OF_DEATH = """
import time
from xdist.workermanage import Marker, WorkerController
receive = WorkerController.process_from_remote
def receive_late(self, event):
    time.sleep(1.5 * (event is Marker.END and not self.shutting_down))
    receive(self, event)
WorkerController.process_from_remote = receive_late
"""


def test_a_request_to_a_dead_worker_loses_no_other_law(cli):
    """The other worker runs out of laws, and xdist asks the dead one to give up some."""
    killed = "@check\ndef test_killed(): os.kill(os.getpid(), signal.SIGKILL)\n"
    cli.suite(killed + MANY.replace("return", "time.sleep(0.05); return"))
    cli.write({"late.py": LATE_NEWS_OF_DEATH})
    result = cli("run", "--", "-plate", workers=2)
    assert sorted(result.findings.values()) == ["failed", *["passed"] * 8], result.text


def test_a_crash_without_workers_names_the_law(cli):
    cli.suite("@check\ndef test_crash(): os._exit(0)\n" + MANY)
    result = cli("run")
    assert (result.status, result.findings) == (1, {"toy.crash": "failed"})
    assert "8 checks never reported" in result.text


def test_workers_that_die_while_loading_are_not_replaced_for_ever(cli):
    cli.suite("os._exit(1)")
    result = cli("run", workers=1)
    assert result.status == 3
    assert "died while it loaded the suite" in result.text


def test_ctrl_c_ends_the_workers_and_keeps_finished_targets(cli, monkeypatch):
    cli.suite("@check\ndef test_slow(): time.sleep(0 if nnx.HOLDS else 600)")
    run_suite, children = checking.run_suite, []

    def interrupted(target, python, request, _):
        def press(record):
            if record.running and str(target) == "0.11.1":
                children.extend(psutil.Process().children(recursive=True))
                raise KeyboardInterrupt

        return run_suite(target, python, request, press)

    monkeypatch.setattr(checking, "run_suite", interrupted)
    result = cli("run", "installed", "0.11.1", workers=1)
    assert (result.status, result.findings) == (130, {"toy.slow": "passed"})
    assert result.report["environments"][1]["problem"]["kind"] == "interrupted"
    _, alive = psutil.wait_procs(children, timeout=1)
    assert children
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


def test_two_socket_gateways_give_one_report(cli):
    cli.suite(MANY)
    variables = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    gateways, pids = [], set()
    with ExitStack() as stack:
        for _ in range(2):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                address = f"127.0.0.1:{probe.getsockname()[1]}"
            command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
            server = subprocess.Popen(command, stdout=subprocess.PIPE, env=variables)
            stack.enter_context(server)
            stack.callback(server.kill)
            server.stdout.readline()  # it speaks once it listens
            gateways.append(f"--tx=socket={address}")
            pids.add(server.pid)
        result = cli("run", "--", *gateways, workers=None)
    assert (result.status, len(result.findings)) == (0, 8)
    assert {row["observed"][""]["pid"] for row in result.report["findings"]} == pids


def test_shards_merge_into_the_whole_and_a_missing_one_is_an_error(cli):
    cli.suite(MANY.replace("os.getpid()", "1") + "@check\ndef test_fails(): return 'failed'")
    for number in (1, 2, 3):
        cli("run", "--shard", f"{number}/3", "--json", f"{number}.json", workers=number % 2)
    whole = cli("merge", "3.json", "1.json", "2.json")
    assert (whole.status, len(whole.findings)) == (1, 9)
    assert whole.report == cli("run").report
    partial = cli("merge", "1.json", "3.json")
    assert (partial.status, partial.report) == (2, {})
    assert "Shard 2/3 of installed is missing" in partial.text
    assert "Merge the shards first" in cli("diff", "1.json", "2.json").text
