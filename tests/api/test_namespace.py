"""The lazily imported names of the `likelier` package."""

import subprocess
import sys

import likelier as lk


def run_python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def test_import_and_dir_load_no_submodule_or_numpy():
    script = "import sys, likelier; dir(likelier); print(*sys.modules)"
    modules = run_python(script).split()
    assert [name for name in modules if name.startswith(("likelier", "numpy"))] == ["likelier"]


def test_dir_lists_only_public_names_and_each_resolves():
    assert {"fit", "plots", "Model", "OptionError"} < set(dir(lk)) == set(lk.__all__)
    for name in dir(lk):
        assert getattr(lk, name).__name__.rpartition(".")[2] == name


def test_help_and_star_import_work_without_scikit_learn():
    script = "import sys, pydoc; sys.modules['sklearn'] = None; from likelier import *; "
    assert "build_network" in run_python(script + "print(pydoc.render_doc('likelier'))")
