from Cython.Build import cythonize
from pybind11.setup_helpers import Pybind11Extension
from setuptools import setup

setup(ext_modules=[Pybind11Extension("in_cpp", ["in_cpp.cpp"]), *cythonize("in_cython.pyx")], packages=[])
