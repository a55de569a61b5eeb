"""A backup never costs anything that was there. `test_stack.py` restores one into MinIO."""

import os
import subprocess
import sys

import pytest

from command import Casereel


def add_case(casereel, folder, name):
    (folder / f"{name}.csv").write_text(f"time_s,class_name,confidence,x1,y1,x2,y2\n0,{name},0.9,1,1,5,5\n1,,,,,,\n")
    casereel.ok("import", "detections", folder / f"{name}.csv")
    return casereel


def test_a_folder_with_other_files_is_refused(bare, tmp_path):
    (mine := tmp_path / "disk/objects/models/knee/mine.stl").parent.mkdir(parents=True)
    mine.write_text("mine")
    assert "holds other files" in add_case(bare, tmp_path, "a").call("backup", tmp_path / "disk", status=2).stderr
    assert [path for path in (tmp_path / "disk").rglob("*") if path.is_file()] == [mine]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_store_or_backup_in_an_open_folder_is_private(bare, tmp_path):
    for folder in (bare.store, tmp_path / "disk"):
        folder.mkdir(mode=0o755)
    add_case(bare, tmp_path, "a").ok("backup", tmp_path / "disk")
    for folder in (bare.store, tmp_path / "disk"):
        assert [(folder / name).stat().st_mode & 0o077 for name in ("catalog.sqlite", "objects")] == [0, 0]


def test_a_restored_store_cannot_overwrite_a_newer_backup(bare, tmp_path):
    backup, drill, heir = (Casereel(tmp_path / name) for name in ("backup", "drill", "heir"))
    add_case(bare, tmp_path, "a").ok("backup", backup.store)
    drill.ok("restore", backup.store)
    add_case(bare, tmp_path, "b").ok("backup", backup.store)
    assert "another store" in drill.call("backup", backup.store, status=2).stderr
    assert "another store" in bare.call("backup", drill.store, status=2).stderr

    heir.ok("restore", backup.store)
    for name in "cd":
        add_case(heir, tmp_path, name).ok("backup", backup.store)
    assert backup.column("SELECT case_id FROM cases") == list("abcd")


def test_a_services_address_is_not_silently_ignored(bare, tmp_path):
    env = os.environ | {"CASEREEL_URL": "http://127.0.0.1:8000", "CASEREEL_STORE": str(bare.store)}
    line = add_case(bare, tmp_path, "a").line("backup", tmp_path / "disk")
    done = subprocess.run(line[:-2], env=env, capture_output=True, text=True)
    assert (done.returncode, "--store" in done.stderr, (tmp_path / "disk").exists()) == (2, True, False)
