from setuptools import Extension, setup

setup(ext_modules=[Extension(name, [f"{name}.c"]) for name in ("wire", "nest")], py_modules=[])
