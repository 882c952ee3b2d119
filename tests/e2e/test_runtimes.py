"""Other OCI runtimes than crun, which runtimeClassName chooses."""
import os
import shutil
from pathlib import Path

from harness.host import until
from harness.workloads import app, container_status, pod, run, script, waiting

# What the isolation of a container rests on, as it sees that itself.
FACTS = """grep -E '^(Cap|Seccomp:|NoNewPrivs)' /proc/1/status
unshare -U true; mknod /dev/other c 5 200 && cat /dev/other; cat /proc/timer_list
ls /sys/class/net; cd /sys/fs/cgroup; cat memory.max 2>&- || cat memory/memory.limit_in_bytes
cd pids 2>&-; cat pids.max; echo max > pids.max; cut -d: -f3 /proc/1/cgroup | sort -u"""
LIMITED = {"resources": {"limits": {"memory": "64Mi"}}}


def test_runc_confines_as_crun_does(ns):
    for name in ("crun", "runc"):
        ns.deploy(name, scaling={"min-scale": 1}, container=LIMITED, runtimeClassName=name)
    facts = ns.sh("runc", FACTS)
    assert facts == ns.sh("crun", FACTS)
    assert all(part in facts for part in ("Seccomp:\t2", "not permitted", str(64 << 20)))

    running = ns.pods("runc")[0]["metadata"]
    assert "Seccomp:\t2" in ns.knap.kubectl("exec", "-n", ns.name, running["name"], "--", "cat",
                                            "/proc/self/status").stdout
    keeper, = Path(f"/proc/{ns.knap.pid()}/task/{ns.knap.pid()}/children").read_text().split()
    bundles = Path(f"/proc/{keeper}/root{ns.knap.data_dir}/keeper/run/pods/{running['uid']}")
    state, = bundles.glob("*/state/container/state.json")  # crun would call it `status`
    cgroups = Path(f"/proc/{int((state.parents[2] / 'pid').read_text())}/cgroup").read_text()
    assert running["uid"] in cgroups and "/container" not in cgroups


def test_root_names_further_runtimes(own_knap, tmp_path):
    knap = own_knap(start=False)
    knap.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    knap.start().import_image()
    ns = knap.namespace("default")
    ns.create(pod("early", app(), runtimeClassName="sh"))
    status = container_status(ns, "early", waiting("CreatePodSandboxError"))
    assert "needs the program knap-runtime-sh" in status["state"]["waiting"]["message"]

    program = tmp_path / "knap-runtime-mine"
    program.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n'
                       f'exec {shutil.which("runc")} "$@"\n')
    program.chmod(0o755)
    assert run(ns, "job", script("echo ran; exit 3"), phase="Failed",
               runtimeClassName="mine") == "ran\n"
    assert " run " in (tmp_path / "calls").read_text()

    ns.create(pod("broken", app(command=["/absent"]), runtimeClassName="mine"))
    until(lambda: '/absent' in ns.get("pods", "broken")["status"]["containerStatuses"][0][
        "lastState"]["terminated"]["message"])
