"""A revision is exported as it was committed, whatever the clone looks like today."""

import shutil

import pytest

from benchsys.revisions.exporting import ExportError

from support.project import Project
from support.repositories import checked_out, cloned, files_of, repository, submodule, use_lfs


@pytest.fixture(autouse=True)
def _local_remotes(monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")


def exported(project, name=None):
    checkout = checked_out(project.root, name)
    assert not checkout.warnings
    return files_of(checkout)


@pytest.fixture
def lib(project, tmp_path):
    """It is the project's submodule `vendor` at the tag `base`, and has a submodule of its own."""
    lib = repository(tmp_path / "lib", ops="old")
    submodule(lib, "add", repository(tmp_path / "deep", core="deep").root, "inner")
    lib.commit()
    project.write("benchsys.toml", "")
    project.commit()
    submodule(project, "add", "../lib", "vendor")
    submodule(project, "update", "--init", "--recursive")
    project.commit()
    project.git("tag", "base")
    return lib


def moved(project):
    submodule(Project(project.root / "vendor"), "deinit", "--all")
    project.git("mv", "vendor", "third")


def removed(project):
    project.git("rm", "-qf", "vendor")


def replaced(project):
    removed(project)
    other = repository(project.root.parent / "other", ops="other")
    submodule(project, "add", "--name", "renamed", other.root, "vendor")


def vendored(project):
    removed(project)
    project.write("vendor/ops.py", "copied")


def deinitialised(project):
    submodule(project, "deinit", "-f", "vendor")


@pytest.mark.parametrize(
    ("change", "today"),
    [
        (moved, {"third/ops.py": "old", "third/inner/core.py": "deep"}),
        (replaced, {"vendor/ops.py": "other"}),
        (vendored, {"vendor/ops.py": "copied"}),
        (deinitialised, {"vendor/ops.py": "old", "vendor/inner/core.py": "deep"}),
    ],
)
def test_a_submodule_is_found_without_its_remote(project, lib, tmp_path, change, today):
    change(project)
    project.commit()
    shutil.rmtree(lib.root)
    shutil.rmtree(tmp_path / "deep")

    def code(name):
        return {file: text for file, text in exported(project, name).items() if ".py" in file}

    assert code("base") == {"vendor/ops.py": "old", "vendor/inner/core.py": "deep"}
    assert code("HEAD") == code(None) == today


def test_a_fresh_clone_fetches_a_former_submodule_from_its_old_url(project, lib):
    replaced(project)
    project.commit()
    clone = cloned(project, "--recurse-submodules")
    files = exported(clone, "base")
    assert (files["vendor/ops.py"], files["vendor/inner/core.py"]) == ("old", "deep")


def test_a_url_that_git_would_not_follow_is_not_fetched(project, lib, monkeypatch):
    removed(project)
    project.commit()
    clone = cloned(project)
    monkeypatch.delenv("GIT_ALLOW_PROTOCOL")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    assert "transport 'file' not allowed" in checked_out(clone.root, "base").warnings[0]


def test_a_submodules_missing_commit_is_fetched_or_else_named(project, lib):
    lib.write("ops.py", "new")
    for sha in (lib.commit(), "1234567890" * 4):
        project.git("update-index", "--cacheinfo", f"160000,{sha},vendor")
        project.git("commit", "-qm", "bump")
    assert exported(project, "HEAD~")["vendor/ops.py"] == "new"
    with pytest.raises(ExportError, match="submodule vendor: its commit 1234567890 is not here"):
        checked_out(project.root, "HEAD")


def test_a_submodule_that_was_never_initialised_is_named(project, lib):
    clone = cloned(project)
    for name in ("base", None):
        checkout = checked_out(clone.root, name)
        assert [gap.path for gap in checkout.gaps] == ["vendor"]
        assert "git submodule update --init" in checkout.warnings[0]


@pytest.fixture
def weights(project):
    """A project in a folder, whose LFS pattern lies above it."""
    use_lfs(project, "*.bin")
    project.write("bench/benchsys.toml", "")
    for text in ("old", "new"):
        project.write("bench/a, b.bin", text)
        project.commit()
    return "bench/a, b.bin"


def without_git_lfs(monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def test_lfs_objects_that_are_here_need_no_git_lfs(project, weights, monkeypatch, tmp_path):
    without_git_lfs(monkeypatch, tmp_path)
    monkeypatch.setattr("benchsys.revisions.packing._fits", lambda _: False)
    files = files_of(checked_out(project.root / "bench", "HEAD~"))
    assert (files[weights], ".gitattributes" in files) == ("old", False)


def test_nor_does_telling_whether_an_lfs_file_was_edited(project, weights, monkeypatch, tmp_path):
    without_git_lfs(monkeypatch, tmp_path)
    for text in ("new", "NEW"):
        project.write(weights, text)
        assert checked_out(project.root).origin["dirty"] == (text == "NEW")


def test_lfs_objects_are_downloaded_for_a_commit_and_for_a_pointer_in_the_tree(project, weights):
    clone = cloned(project)
    clone.git("lfs", "install", "--local")
    found = [files_of(checked_out(clone.root / "bench", name)) for name in ("HEAD~", None)]
    assert [files[weights] for files in found] == ["old", "new"]
    assert (clone.root / weights).read_text().startswith("version https")


def test_an_lfs_object_that_is_nowhere_is_named(project, weights, monkeypatch, tmp_path):
    clone = cloned(project)
    shutil.rmtree(project.root / ".git/lfs/objects")
    assert exported(project, "HEAD")[weights] == "new"
    with pytest.raises(ExportError, match=r"LFS file bench/a, b\.bin: there is no remote"):
        checked_out(project.root, "HEAD~")
    without_git_lfs(monkeypatch, tmp_path)
    assert "git-lfs is not installed" in checked_out(clone.root, "HEAD~").warnings[0]


def test_attributes_and_links_act_as_in_a_checkout(project, tmp_path):
    project.commit()
    project.git("config", "filter.case.clean", "tr a-z A-Z")
    project.git("config", "filter.case.smudge", "tr A-Z a-z")
    project.write(
        ".gitattributes", "a export-ignore\nb export-subst\nc filter=case\nd text eol=crlf\n"
    )
    files = {"a": "kept", "b": "$Format:%H$", "c": "lower", "d": "line\r\n", "näme\n": "odd"}
    for name, text in files.items():
        project.write(name, text)
    (tmp_path / "shared").write_text("outside")
    (project.root / "absolute").symlink_to(project.root / "a")
    (project.root / "relative").symlink_to("../shared")
    project.commit()
    project.write("a", "edited")
    project.write(".gitattributes", "")
    wanted = files | {"absolute": "kept", "relative": "outside"}
    assert wanted.items() <= exported(project, "HEAD").items()


@pytest.mark.parametrize("options", [(), ("--filter=tree:0",)])
def test_sparse_and_partial_clones_give_whole_revisions(project, options):
    project.write("benchsys.toml", "")
    for text in ("old", "new"):
        project.write("far/ops.py", text)
        project.commit()
    project.git("config", "uploadpack.allowFilter", "true")
    clone = cloned(project, "--sparse", *options)
    clone.git("sparse-checkout", "set", "--sparse-index", "near")
    assert [exported(clone, name)["far/ops.py"] for name in ("HEAD~", None)] == ["old", "new"]
    assert (clone.git("status", "--porcelain"), (clone.root / "far").exists()) == ("", False)


def test_a_partial_clone_without_its_remote_says_so(project):
    for text in ("old", "new"):
        project.write("ops.py", text)
        project.commit()
    project.git("config", "uploadpack.allowFilter", "true")
    clone = cloned(project, "--filter=blob:none")
    shutil.rmtree(project.root)
    with pytest.raises(ExportError, match=r"ops\.py: this partial clone cannot fetch it"):
        checked_out(clone.root, "HEAD~")


def test_a_replaced_commit_has_its_own_files(project):
    for text in ("old", "new"):
        project.write("ops.py", text)
        project.commit()
    project.git("replace", "HEAD~", "HEAD")
    assert exported(project, "HEAD~")["ops.py"] == "old"
