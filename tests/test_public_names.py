"""The package's public names, which load lazily where Python supports that."""

from support import python

import ptmpi
from ptmpi import errors


def test_the_warning_class_is_public():
    assert ptmpi.RunWarning is errors.RunWarning
    assert "RunWarning" in ptmpi.__all__


def test_the_package_imports_without_lazy_imports():
    """As on Python 3.12, which ignores `__lazy_modules__`."""
    done = python(
        "-c",
        "import sys; sys.set_lazy_imports_filter(lambda *arguments: False)\n"
        "import ptmpi; assert 'numba' in sys.modules; ptmpi.testing.check_kernel",
    )
    assert done.returncode == 0, done.stderr
