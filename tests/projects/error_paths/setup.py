from Cython.Build import cythonize
from setuptools import Extension, setup

written = [Extension("in_c", ["in_c.c"]), Extension("in_cpp", ["in_cpp.cpp"])]
setup(ext_modules=[*written, *cythonize("in_cython.pyx")], packages=[])
