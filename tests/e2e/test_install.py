"""`make install`. tests/vm/package has the Debian package."""
from harness.host import REPO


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
