import shutil

from setuptools import Extension, setup

shutil.copy("vendor/loose.bin", "vendor/loose.o")
setup(
    name="sample",
    version="1.0",
    py_modules=[],
    libraries=[("own", {"sources": ["own.c"]})],
    ext_modules=[
        Extension(
            "sample",
            ["module.c", "rotten.c", "heavy.c"],
            define_macros=[("NDEBUG", None)],
            extra_objects=["vendor/loose.o"],
            library_dirs=["vendor"],
            libraries=["core"],
        ),
        Extension("speedups", ["speedups.c"], optional=True),
    ],
)
