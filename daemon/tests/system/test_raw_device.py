"""Volumes on raw block devices: loop devices with either sector size."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

DEVICE_BYTES = 64 << 20
OBLIVIOUS = "--resident-limit", "0"


def system(*command, **options):
    result = subprocess.run(
        command, check=False, stdout=subprocess.PIPE, text=True, **options
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def digest(device):
    return hashlib.sha256(device.read_bytes()).digest()


@pytest.fixture(params=["512", "4096"])
def device(request, tmp_path):
    backing = tmp_path / "backing"
    with backing.open("wb") as file:
        file.truncate(DEVICE_BYTES)
    attach = "losetup", "--find", "--show", "--sector-size", request.param, backing
    path = Path(system(*attach).strip())
    yield path
    system("losetup", "--detach", path)


def test_a_collection_outlives_a_kill_and_is_never_in_plaintext(
    sottovec, sample, device
):
    name, base = "a-telling-name", sample.base_path
    with sottovec.serve("--volume", device, *OBLIVIOUS) as url:
        sottovec.output("import", name, base, "--distance", "dot", "--url", url)
    with sottovec.serve("--volume", device, *OBLIVIOUS) as url:
        found = sottovec.output(
            "search", name, sample.queries_path, "--json", "--url", url
        )
    lines = found.splitlines()[:-1]
    assert sample.recall(json.loads(line)["ids"] for line in lines) >= 0.95

    contents = device.read_bytes()
    assert contents.startswith(b"SOTTOVEC")
    assert name.encode() not in contents
    for row in sample.base[::100]:
        assert row[:4].astype("<f4").tobytes() not in contents


def test_a_device_in_use_or_with_another_key_is_refused(sottovec, device, tmp_path):
    with sottovec.serve("--volume", device):
        assert "in use" in sottovec.refusal_to_serve("--volume", device, "--format")
    before, key = digest(device), tmp_path / "wrong.key"
    key.write_bytes(bytes(range(32)))
    refusal = sottovec.refusal_to_serve("--volume", device, "--key-file", key)
    assert "does not open this volume" in refusal
    assert digest(device) == before


def test_a_file_system_needs_format_and_a_mounted_one_is_refused(
    sottovec, device, tmp_path
):
    system("mkfs.ext4", "-q", "-b", "4096", device)
    before = digest(device)
    assert "--format" in sottovec.refusal_to_serve("--volume", device)

    mount_point = tmp_path / "mounted"
    mount_point.mkdir()
    system("mount", "--read-only", device, mount_point)
    try:
        assert "mounted" in sottovec.refusal_to_serve("--volume", device, "--format")
    finally:
        system("umount", mount_point)
    assert digest(device) == before

    with sottovec.serve("--volume", device, "--format"):
        assert device.read_bytes().startswith(b"SOTTOVEC")


@pytest.mark.parametrize(
    ("target", "test"),
    [
        (
            "engine",
            "privacy::one_query_ten_queries_and_all_different_queries_look_the_same",
        ),
        ("binary", "crashes::sigkill_loses_no_acknowledged_write_and_splits_no_batch"),
    ],
    ids=["queries_look_the_same", "sigkill_loses_nothing"],
)
def test_a_rust_test_holds_on_a_device(device, target, test):
    """These otherwise use a simulated disk, or a file."""
    output = system(
        *("cargo", "test", "--workspace", "--test", target, "--", "--exact", test),
        cwd=Path(__file__).parent,
        env=os.environ | {"SOTTOVEC_TEST_DEVICE": str(device)},
    )
    assert "1 passed" in output
    assert device.read_bytes().startswith(b"SOTTOVEC")
