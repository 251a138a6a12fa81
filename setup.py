"""Builds the one kernel source once for each instruction set, and the service's busy modules.

STREAMHMM_CHECKED=1 turns on Cython's bounds checks and, for raw pointers, AddressSanitizer.
"""

import os
import re
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

CHECKED = os.environ.get("STREAMHMM_CHECKED") == "1"
MSVC = sysconfig.get_platform().startswith("win")
# On macOS, ARCHFLAGS names the targets of a cross or universal build.
TARGETS = re.findall(r"-arch\s+(\S+)", os.environ.get("ARCHFLAGS", "")) or [
    sysconfig.get_platform()
]
SANITIZER = ["-fsanitize=address"] if CHECKED else []
# No contraction: a product must round the same way in every inlined copy of a loop.
FLAGS = [] if MSVC else ["-O1" if CHECKED else "-O3", "-ffp-contract=off", "-fno-wrapv", "-g0"]

builds = {"update": [], "chunks": [], "estimates": [], "portable": []}
if not MSVC and all(target.endswith("x86_64") for target in TARGETS):
    builds["avx2"] = ["-mavx2", "-mfma", "-DLANES=4"]
    builds["avx2_narrow"] = ["-mavx2", "-mfma", "-DLANES=2", "-funroll-loops"]
    builds["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma", "-DLANES=8"]
    builds["processor"] = []

kernels = [
    Extension(
        f"streamhmm.kernels.{name}",
        [f"cython_src/{name}.pyx"],
        include_dirs=["cython_src", numpy.get_include()],
        depends=[path.as_posix() for path in Path("cython_src").glob("*.h")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + SANITIZER + instructions,
        extra_link_args=SANITIZER,
    )
    for name, instructions in builds.items()
]

# A service module is compiled if a .pxd file beside it gives C types for what every push touches.
service = [
    Extension(
        f"streamhmm.service.{path.stem}",
        [path.with_suffix(".py").as_posix()],
        extra_compile_args=[] if MSVC else ["-O2", "-g0"],
    )
    for path in sorted(Path("streamhmm/service").glob("*.pxd"))
]


def translated(extensions: list[Extension], **directives: bool) -> list[Extension]:
    folder = "build/checked" if CHECKED else "build/cython"
    return cythonize(
        extensions, build_dir=folder, include_path=["."], compiler_directives=directives
    )


setup(
    ext_modules=[
        *translated(
            kernels, boundscheck=CHECKED, initializedcheck=CHECKED, wraparound=False, cdivision=True
        ),
        # These read what peers send, so they keep every check that Python makes.
        *translated(service, annotation_typing=False, nonecheck=True),
    ],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
