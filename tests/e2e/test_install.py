"""`make install`. tests/vm/package has the Debian package."""
import subprocess

from harness.host import REPO


def test_the_package_refuses_a_login_named_knap(tmp_path):
    getent = tmp_path / "getent"
    getent.write_text("#!/bin/sh\necho knap:x:1000:100::/home/knap:/bin/sh\n")
    getent.chmod(0o755)
    result = subprocess.run(["/bin/sh", REPO / "packaging/debian/postinst", "configure"],
                            env={"PATH": tmp_path}, capture_output=True, text=True)
    assert result.returncode == 1 and "(ID 1000) is not a system account" in result.stderr


def test_prefix_and_destdir(own_knap):
    knap = own_knap(start=False)
    stage = knap.folder / "a stage"
    knap.run("make", "-C", REPO, "--assume-old=all", "install", "PREFIX=/opt/knap",
             f"DESTDIR={stage}")
    prefix = stage / "opt/knap"
    assert {str(path.relative_to(prefix)): path.stat().st_mode & 0o777
            for path in stage.rglob("*") if path.is_file()} == {
        "bin/knap": 0o755,
        "lib/systemd/system/knap.service": 0o644,
        "lib/systemd/system/knap-pods.service": 0o644,
        "share/bash-completion/completions/knap": 0o644,
        "share/fish/vendor_completions.d/knap.fish": 0o644,
        "share/man/man1/knap.1": 0o644,
        "share/zsh/site-functions/_knap": 0o644}
    unit = (prefix / "lib/systemd/system/knap.service").read_text()
    assert "\nExecStart=/opt/knap/bin/knap serve " in unit

    # The installed copy serves with the checkout out of its sight.
    _, *arguments = knap.command()
    knap.command = lambda: [
        "unshare", "--mount", "sh", "-ec", 'cd /; mount -t tmpfs tmpfs "$0"; exec "$@"', REPO,
        prefix / "bin/knap", *arguments]
    knap.start().import_image()
    ns = knap.namespace()
    ns.deploy("hello")
    assert ns.request("hello").text == "Hello World!\n"
