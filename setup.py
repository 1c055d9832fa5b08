"""Builds the Cython modules. Everything else is in pyproject.toml."""

import os
from importlib.metadata import distribution
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "boundscheck": False,
    "cdivision": True,
    "wraparound": False,
}

# They do not depend on how Python was built, so a wheel is compiled as a checkout is. On Arm, a
# fused multiply and add would round otherwise than on x86.
FLAGS = ["-O2", "-g0", "-DNDEBUG", "-fwrapv", "-ffp-contract=off"]
YYJSON_SOURCE = str(distribution("yyjson").locate_file("yyjson"))
# Cython's support code is compiled once, into this module, and not into every one.
SUPPORT_MODULE = "corrie._cython"


class BuildOnce(build_ext):
    """An editable install would build in a temporary folder, and `make` would then build again."""

    def finalize_options(self):
        super().finalize_options()
        self.parallel = os.cpu_count()
        if self.inplace:
            self.build_lib, self.build_temp = "build/inplace", "build/inplace-objects"


modules = [
    Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[YYJSON_SOURCE],
        extra_compile_args=FLAGS,
    )
    for source in sorted(Path("src").rglob("*.pyx"))
]
# It takes longest, so it goes first.
modules.insert(0, Extension(SUPPORT_MODULE, ["src/corrie/_cython.c"], extra_compile_args=FLAGS))

# On macOS, and from Python 3.14 on, Cython's worker processes import this file.
if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            modules,
            build_dir="build",
            include_path=["src"],
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SUPPORT_MODULE,
            nthreads=os.cpu_count() or 1,
        ),
        cmdclass={"build_ext": BuildOnce},
    )
