import numpy
from setuptools import Extension, setup

setup(
    packages=[],
    ext_modules=[
        Extension(name, [f"native/{name}.c"], include_dirs=[numpy.get_include()])
        for name in ("counts", "rules", "short_at_import")
    ],
)
