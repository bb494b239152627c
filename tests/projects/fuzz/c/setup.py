from setuptools import Extension, setup

setup(ext_modules=[Extension("wire", ["wire.c"])], py_modules=[])
