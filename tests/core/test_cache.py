import os

from jax._src.compilation_cache import compress_executable

from mordjax.runtime import disk_cache

ENTRY = compress_executable(bytes(range(256)))


def names(folder):
    return sorted(file.name.removesuffix("-cache") for file in folder.glob("*-cache"))


def test_entries_cut_short_by_a_kill_or_a_full_disk_are_deleted(tmp_path):
    disk_cache.tidy_cache(tmp_path)
    for name, content in {"whole": ENTRY, "torn": ENTRY[:-9], "empty": b""}.items():
        (tmp_path / f"{name}-cache").write_bytes(content)
    disk_cache.tidy_cache(tmp_path)
    assert names(tmp_path) == ["whole"]


def test_the_least_recently_used_entries_go_when_it_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 2 * len(ENTRY))
    for name, used in {"a": 300, "b": 100, "c": 200}.items():
        (file := tmp_path / f"{name}-cache").write_bytes(ENTRY)
        os.utime(file, (used, 0))
    disk_cache.tidy_cache(tmp_path)
    assert names(tmp_path) == ["a", "c"]
