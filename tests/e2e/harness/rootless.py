"""A knap that an ordinary user starts."""
import os
import shlex
import subprocess
from pathlib import Path

from .host import until

# Apart from those of another run, since processes are told by their user.
USER = 200000 + os.getpid() % 10000
FIRST_SUBORDINATE = (1 << 30) + os.getpid() % 10000 * 65536
CGROUPS = Path("/sys/fs/cgroup")


def has_cgroup_v2():
    return (CGROUPS / "cgroup.controllers").exists()


def unprivileged(knap, subordinate_ids=False, hidden=(), cgroup=None):
    """Has `knap`, not yet started, run as USER, without the `hidden` programs. The account, and a
    /dev/net/tun with the mode that Debian gives it, exist only in that process's mounts."""
    folder, (binary, *arguments) = knap.folder, knap.command()
    os.chown(folder, USER, USER)
    ranges = f"tester:{FIRST_SUBORDINATE}:65536\n" if subordinate_ids else ""
    files = {"passwd": f"root:x:0:0::/root:/bin/sh\ntester:x:{USER}:{USER}::{folder}:/bin/sh\n",
             "subuid": ranges, "subgid": ranges}
    steps = [["mount", "-t", "tmpfs", "tmpfs", "/dev/net"],
             ["mknod", "-m", "666", "/dev/net/tun", "c", "10", "200"],
             ["touch", folder / "knap"],  # the checkout may be out of the user's reach
             ["mount", "--bind", binary, folder / "knap"]]
    for name, text in files.items():
        (folder / name).write_text(text)
        steps.append(["mount", "--bind", folder / name, f"/etc/{name}"])
    steps += [["mount", "--bind", "/dev/null", f"/usr/bin/{program}"] for program in hidden]
    script = [shlex.join(map(str, step)) for step in steps]
    if cgroup:
        script.append(f"echo $$ > {cgroup}/cgroup.procs")
    script.append(f'exec setpriv --reuid={USER} --regid={USER} --clear-groups "$@"')
    knap.as_user = ["unshare", "--mount", "sh", "-ec", "\n".join(script), "sh", folder / "knap"]
    knap.command = lambda: [*knap.as_user, *arguments]
    return knap


def delegate_cgroup(stack, name):
    """As systemd does for Delegate=yes."""
    cgroup = CGROUPS / name
    (CGROUPS / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    cgroup.mkdir()
    stack.callback(until, lambda: subprocess.call(
        ["find", cgroup, "-depth", "-type", "d", "-delete"]) == 0, "the cgroup to go")
    for entry in "", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads":
        os.chown(cgroup / entry, USER, USER)
    return cgroup


def processes():
    """Maps the names of the living processes of USER and of its subordinate IDs to their pids."""
    found = {}
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
        except OSError:
            continue
        uid = int(fields["Uid"].split()[0])
        if (uid == USER or 0 <= uid - FIRST_SUBORDINATE < 65536) and "Z" not in fields["State"]:
            found[fields["Name"].strip()] = int(status.parent.name)
    return found
