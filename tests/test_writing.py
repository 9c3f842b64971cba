"""Files are written whole or not at all."""

import os
import resource
import stat

import numpy as np
import pytest

import blockwire as bw
from blockwire.blocks import Constant
from blockwire.writing import check_writable, replacing


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "d.json").write_text("earlier work")
    return tmp_path / "d.json"


def is_untouched(path):
    return path.read_text() == "earlier work" and list(path.parent.iterdir()) == [path]


def test_a_full_disk_leaves_the_earlier_file(earlier):
    d = bw.Diagram(blocks={"c": Constant(np.arange(10_000))})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(bw.DiagramError, match=r"cannot write .*d\.json"):
            d.save(earlier)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert is_untouched(earlier)


def test_an_interruption_leaves_the_earlier_file(earlier):
    def interrupted():
        with replacing(earlier) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert is_untouched(earlier)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_permissions_and_links_are_kept(earlier, mode):
    earlier.chmod(mode)
    (link := earlier.with_name("link.json")).symlink_to(earlier)
    bw.Diagram("new").save(link)
    assert link.is_symlink()
    assert bw.load(earlier).name == "new"
    assert stat.S_IMODE(earlier.stat().st_mode) == mode


def test_a_new_file_has_the_usual_permissions(earlier):
    bw.Diagram().save(new := earlier.with_name("new.json"))
    assert new.stat().st_mode == earlier.stat().st_mode


def test_checking_leaves_nothing_behind(earlier):
    check_writable(earlier)
    check_writable(earlier.with_name("new.json"))
    assert is_untouched(earlier)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing/r.npz", "no folder"),
        (".", "directory"),
        ("pipe", "not an ordinary"),
        ("x" * 300, "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_written_is_known_early(tmp_path, name, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(bw.DiagramError, match=message):
        check_writable(tmp_path / name)
