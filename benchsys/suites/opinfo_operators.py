"""What must be known of some operators, and their OpInfo does not say."""

NEED_CONTIGUOUS = frozenset({"native_group_norm", "view", "view_as", "view_as_complex"})
"""They refuse other layouts by design."""

READ_STORAGE = frozenset(
    {"as_strided", "as_strided_copy", "as_strided_scatter", "resize_", "resize_as_"}
)
"""They address the storage of their first argument, which must therefore hold nothing else."""

RESULT_DTYPES = {
    "bfloat16": "bfloat16",
    "half": "float16",
    "chalf": "float16",
    "float": "float32",
    "cfloat": "float32",
    "double": "float64",
    "cdouble": "float64",
    "float_power": "float64",
}

KEEP_VALUES = (
    *"geqrf logdet lu pinverse qr svd".split(),  # full rank
    *"linalg.cond linalg.lstsq* linalg.lu* linalg.pinv* linalg.qr linalg.slogdet".split(),
    *"linalg.eig* linalg.svd".split(),  # distinct eigenvalues
    "histogram*",  # some values within the bins
    "special.zeta",  # some values above 1
)
"""Patterns for those whose samples meet a precondition only by being drawn at random."""

POSITIVE = ("igamma*", "special.bessel_y*", "special.*bessel_k*")
"""Patterns for those that are defined only there, and whose OpInfo states no domain."""

UNSUITABLE = {
    "as_strided.partial_views": "it reads its input's storage outside the input",
}
