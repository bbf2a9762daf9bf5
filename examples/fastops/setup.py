from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    name="fastops",
    packages=["fastops"],
    ext_modules=[CppExtension("fastops._C", ["csrc/rms_norm.cpp"], extra_compile_args=["-g0"])],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
