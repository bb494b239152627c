from setuptools import Extension, setup

setup(
    ext_modules=[Extension(name, [f"{name}.c"]) for name in ("faulty", "sound")],
    py_modules=["slow_to_import"],
)
