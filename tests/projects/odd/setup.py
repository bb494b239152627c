from setuptools import Extension, setup

setup(
    name="odd",
    version="1",
    py_modules=[],
    ext_modules=[Extension("odd", ["odd.c"])],
    tests_require=["pytest<7", "./absent"],
)
