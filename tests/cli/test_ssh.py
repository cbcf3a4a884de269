"""Workers behind an SSH server on loopback, with a folder and an environment of their own."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from nnx_verify.releases.installer import packages_in, python_in
from nnx_verify.releases.snapshot import suite_snapshot

pytestmark = pytest.mark.ssh

SERVER = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
AuthenticationMethods publickey
AllowUsers {user}
PidFile none
StrictModes no
PermitUserRC no
SetEnv HOME={folder}/home
ForceCommand cd {folder}/home && eval "$SSH_ORIGINAL_COMMAND"
"""
CLIENT = """
HostName 127.0.0.1
Port {port}
IdentityFile {folder}/user
IdentityAgent none
UserKnownHostsFile {folder}/known_hosts
BatchMode yes
"""
WHERE = "".join(
    f"@check\ndef test_law{n}(): return {{'in': os.getcwd(), 'with': os.sys.prefix}}\n"
    for n in range(4)
)
MODEL = """
from flax import nnx
class Net(nnx.Module):
    def __init__(self, rngs): self.layer = nnx.Linear(3, 3, rngs=rngs)
    def __call__(self, x): return {}
"""
SUBJECTS = """
import jax.numpy as jnp
from models.net import Net
from nnx_verify import Subject
net = Subject("net", Net, inputs=(jnp.ones((2, 3)),))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssh")
    (folder / "home").mkdir()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-ted25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    for name, text in (("server", SERVER), ("client", CLIENT)):
        (folder / name).write_text(text.format(port=port, folder=folder, user=getpass.getuser()))
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    assert sshd, "These tests need OpenSSH's server."
    command = [sshd, "-D", "-e", "-f", folder / "server"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Server listening" in process.stderr.readline()
            yield folder
        finally:
            process.terminate()


@pytest.fixture
def machine(cli, server):
    """Makes an environment with its own copy of nnx-verify, in front of our libraries."""

    def make(name, *, toy=True):
        venv.create(home := cli.root / name, symlinks=True)
        packages = packages_in(home)
        for folder in [suite_snapshot(), *[cli.installed] * toy]:
            shutil.copytree(folder, packages, dirs_exist_ok=True)
        for part in ("properties", "strategies"):  # the toy suite stands in for them here
            own = Path(sys.modules["nnx_verify"].__file__).with_name(part)
            shutil.copytree(own, packages / "nnx_verify" / part, dirs_exist_ok=True)
        (packages / "libraries.pth").write_text(sysconfig.get_path("platlib"))
        gateway = f"ssh={name}//ssh_config={server / 'client'}//python={python_in(home)}"
        return SimpleNamespace(home=home, packages=packages, gateway=gateway)

    return make


def run(cli, *words):
    return cli("run", *words, workers=None)


def test_two_machines_give_one_report_though_a_worker_dies(cli, server, machine):
    cli.suite(WHERE + "@check\ndef test_killed(): os._exit(1)")
    one, two = machine("one"), machine("two")
    Path("junit.xml").write_text("of an earlier run")
    result = run(cli, "--", "--tx", one.gateway, "--tx", two.gateway, "--junitxml", "junit.xml")
    assert (result.status, len(result.findings)) == (1, 5)
    assert "the worker died" in result.details["toy.killed"]
    places = [row["observed"][""] for row in result.report["findings"] if row["observed"]]
    assert {each["with"] for each in places} == {str(one.home), str(two.home)}
    assert {Path(each["in"]).parent for each in places} == {server / "home"}
    assert "test_killed" in Path("junit.xml").read_text()


def test_a_worker_checks_the_subjects_that_are_here_and_not_its_own_older_ones(cli, machine):
    one, model = machine("one", toy=False), Path("models/net.py").resolve()
    files = {"subjects.py": SUBJECTS, "models/__init__.py": "", model: MODEL.format("x")}
    cli.write(files, into=Path())
    # Both ends share a disk, so the worker's file turns old once ours has been read.
    aging = f"open({str(model)!r}, 'w').write({MODEL.format('self.layer(x)')!r})"
    cli.write({"aging.py": aging}, into=one.packages)
    cli.write({"aging.py": ""})
    law = "subjects.every_param_trains[net]"
    options = ["--tx", one.gateway, "-paging", "--nnx-law", law]
    result = run(cli, "--subjects", "subjects.py", "--", *options)
    assert (result.status, result.findings) == (1, {law: "failed"})
    assert f"{model}:4" in result.details[law]
    assert "self.layer(x)" in model.read_text()


def test_a_machine_with_another_suite_or_none_is_named(cli, machine):
    one = machine("one")
    cli.write({"nnx_verify/assertions.py": "# of last year"}, into=one.packages)
    result = run(cli, "--", "--tx", one.gateway)
    assert (result.status, result.findings) == (3, {})
    assert result.text.count("nnx_verify/assertions.py differs") == 1
    shutil.rmtree(one.packages / "nnx_verify")
    result = run(cli, "--", "--tx", one.gateway)
    assert result.status == 3
    assert "Install the same nnx-verify as here on one" in result.text


def test_a_machine_that_cannot_start_is_named_with_the_cause(cli, machine):
    one, two = machine("one"), machine("two")
    python_in(two.home).unlink()
    result = run(cli, "--", "--tx", one.gateway, "--tx", two.gateway)
    assert result.status == 3
    assert "Cannot start Python on two" in result.text and "INTERNALERROR" not in result.text
    assert "No such file" in result.text or "not found" in result.text
    cli.write({"flax/nnx.py": "import nothing_here"}, into=one.packages)
    result = run(cli, "--", "--tx", one.gateway)
    assert (result.status, result.findings) == (3, {})
    assert "nothing_here" in result.text


def test_what_gateways_cannot_do_is_refused(cli, machine):
    gateway = ["--", "--tx", machine("one").gateway]
    result = cli("run", *gateway, workers=2)
    assert result.status == 2 and "-n would replace" in result.text
    Path("mine.py").touch()
    result = cli("diff", "installed", "installed", "--subjects", "mine.py", *gateway, workers=None)
    assert result.status == 2 and "cannot hand a subject's state" in result.text
