import errno
import io
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

import bayesbandit as bb
from bayesbandit import storage
from tests.fuzz.mutations import members, npy, zipped
from tests.storage.examples import FOLDER, answers

WHOLE = (FOLDER / "softmax.bandit").read_bytes()
MEMBERS = members(WHOLE)
MANIFEST = json.loads(MEMBERS["manifest.json"])


def changed(**fields):
    return zipped(MEMBERS | {"manifest.json": json.dumps(MANIFEST | fields)})


def with_fields(**fields):
    return changed(root={"kind": "softmax", "fields": MANIFEST["root"]["fields"] | fields})


def header(shape):
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), fields)
    return buffer.getvalue()


def bomb(stated=None):
    data = bytearray(zipped({"manifest.json": b" " * 2**26}, zipfile.ZIP_DEFLATED))
    if stated is not None:
        size = data.rindex(b"PK\x01\x02") + 24
        data[size : size + 4] = stated.to_bytes(4, "little")
    return data


BAD = {
    "empty": (lambda: b"", "not a saved policy"),
    "pickle": (lambda: pickle.dumps({"a": 1}), "not a saved policy"),
    "another zip": (lambda: zipped({"a.txt": "a"}), "not a saved policy"),
    "another format": (lambda: changed(format="other"), "not a saved policy"),
    "no object": (lambda: changed(root={"fields": {}}), "not a saved policy"),
    "newer": (lambda: changed(version=99, root=None), "version 99.*Upgrade"),
    "class path": (lambda: changed(root={"kind": "os:system", "fields": {}}), "kind.*unknown"),
    "object array": (lambda: zipped(MEMBERS | {"0.npy": npy(np.array([{}]))}), "array of numbers"),
    "lying header": (lambda: zipped(MEMBERS | {"0.npy": header((2**30,))}), "size it states"),
    "one array many times": (
        lambda: changed(root={"kind": "seen", "fields": {"x": [{"array": 0}] * 9}}),
        "damaged",
    ),
    "a count in place of the encoder": (lambda: with_fields(encoder=10**12), "damaged"),
    "no encoder, and endless empty weights": (
        lambda: zipped(members(with_fields(encoder=None)) | {"2.npy": header((10**12, 0))}),
        "damaged",
    ),
    "deep": (
        lambda: changed(root={"kind": "seen", "fields": {"x": json.loads("[" * 99 + "]" * 99)}}),
        "nested",
    ),
    "deeper than Python": (lambda: zipped({"manifest.json": "[" * 10**6}), "damaged"),
    "bomb": (bomb, "limit"),
    "bomb that states a small size": (lambda: bomb(100), "damaged"),
    "unbounded compression": (lambda: zipped(MEMBERS, zipfile.ZIP_BZIP2), "deflate"),
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "policy.bandit").write_bytes(WHOLE)
    return tmp_path / "policy.bandit"


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_refused_in_little_memory(path, name):
    make, message = BAD[name]
    path.write_bytes(make())
    tracemalloc.start()
    try:
        with pytest.raises(bb.DataError, match=f"policy.bandit cannot be loaded.*{message}"):
            bb.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_an_oversized_file_is_refused_unread(path):
    os.truncate(path, storage.MAX_BYTES + 1)
    with pytest.raises(bb.DataError, match="limit"):
        bb.load(path)
    path.unlink()


def test_a_cut_is_noticed_and_a_flipped_bit_never_changes_the_answers(path):
    expected = answers(bb.load(path))
    for place in range(0, len(WHOLE), 7):
        path.write_bytes(WHOLE[:place])
        with pytest.raises(bb.DataError):
            bb.load(path)
        path.write_bytes(WHOLE[:place] + bytes([WHOLE[place] ^ 4]) + WHOLE[place + 1 :])
        try:
            loaded = bb.load(path)
        except bb.DataError:
            continue
        np.testing.assert_array_equal(answers(loaded), expected)


def test_a_file_zipped_again_still_loads(path):
    expected = answers(bb.load(path))
    path.write_bytes(zipped(MEMBERS, zipfile.ZIP_DEFLATED))
    np.testing.assert_array_equal(answers(bb.load(path)), expected)


def test_what_could_not_be_loaded_is_not_saved(path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_MANIFEST_BYTES", 1000)
    with pytest.raises(bb.DataError, match="limit"):
        bb.Uniform(range(1000)).save(path)
    assert path.read_bytes() == WHOLE


def test_a_full_disk_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        bb.Uniform(["a"]).save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (WHOLE, [path])


def test_a_kill_leaves_the_old_file(path):
    code = """
import os, sys, numpy as np, bayesbandit as bb
np.lib.format.write_array = lambda *arguments, **options: os._exit(9)
bb.Uniform(["a"]).save(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert path.read_bytes() == WHOLE


def test_a_save_follows_links_and_keeps_permissions(path):
    path.chmod(0o640)
    (link := path.with_name("current.bandit")).symlink_to(path.name)
    bb.Uniform(["a"]).save(link)
    assert link.is_symlink()
    assert (bb.load(path).actions, path.stat().st_mode & 0o777) == (("a",), 0o640)


def test_a_new_file_has_the_usual_permissions(path):
    bb.Uniform(["a"]).save(path.with_name("new.bandit"))
    assert path.with_name("new.bandit").stat().st_mode == path.stat().st_mode


def test_paths_that_are_no_files(tmp_path):
    with pytest.raises(FileNotFoundError):
        bb.load(tmp_path / "absent.bandit")
    with pytest.raises(FileNotFoundError, match="absent'"):
        bb.Uniform(["a"]).save(tmp_path / "absent" / "policy.bandit")
    with pytest.raises(PermissionError, match="not a file"):
        bb.Uniform(["a"]).save(tmp_path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_state_that_has_no_finite_posterior_is_refused(path):
    posterior = bb.load(FOLDER / "regression.bandit")
    posterior.traits.described[:] = False
    posterior.save(path)
    with pytest.raises(bb.DataError, match="cannot be loaded"):
        bb.load(path)
