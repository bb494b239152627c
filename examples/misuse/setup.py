from setuptools import Extension, setup

setup(ext_modules=[Extension("stats", ["stats.c"])], packages=[])
