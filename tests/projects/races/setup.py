import pybind11
from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension("in_c", ["in_c.c"], depends=["types.h"]),
        Extension("unported", ["unported.c"], depends=["types.h"]),
        Extension("in_cython", ["in_cython.pyx"]),
        Extension("in_cpp", ["in_cpp.cpp"], [pybind11.get_include()], extra_compile_args=["-std=c++17"]),
    ]
)
