"""A container's limit, read from files laid out as Linux lays out its control groups."""

import pytest

from pyimp._runtime import memory

MB = 10**6
SECOND = {"memory.max": 300 * MB, "memory.stat": f"anon {150 * MB}\nfile {90 * MB}\nshmem {50 * MB}\n"}
FIRST = {"memory.limit_in_bytes": 300 * MB, "memory.stat": f"total_cache {90 * MB}\ntotal_rss {200 * MB}\n"}
UNLIMITED = SECOND | {"memory.max": "max\n"}


@pytest.fixture
def container(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)

    def lay_out(membership, groups):
        if membership is not None:
            (tmp_path / "membership").write_text(membership)
        for folder, files in groups.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (tmp_path / folder / name).write_text(str(content))

    return lay_out


@pytest.mark.parametrize(
    ("membership", "groups"),
    [
        ("0::/\n", {".": SECOND}),
        ("0::/job/step\n", {"job": SECOND, "job/step": UNLIMITED}),
        ("5:cpu,cpuacct:/other\n4:memory:/job\n0::/\n", {"memory/job": FIRST}),
        ("4:memory:/named/by/the/host\n", {"memory": FIRST}),
    ],
)
def test_what_is_left_of_a_limit_counts_and_cached_files_do_not(container, membership, groups):
    container(membership, groups)

    memory.check_memory(99 * MB, "This", "Ask for less.")
    with pytest.raises(MemoryError, match=r"This needs about 0\.10 GB.*Ask for less"):
        memory.check_memory(101 * MB, "This", "Ask for less.")


@pytest.mark.parametrize(("membership", "groups"), [(None, {}), ("0::/\n", {}), ("0::/\n", {".": UNLIMITED})])
def test_without_a_limit_only_the_machine_counts(container, membership, groups):
    container(membership, groups)

    memory.check_memory(101 * MB, "This", "Ask for less.")
    with pytest.raises(MemoryError, match="needs about"):
        memory.check_memory(1e18, "This", "Ask for less.")
