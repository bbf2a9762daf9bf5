"""The library that docs/from-asv.md measures."""


def unique(words):
    return list(dict.fromkeys(words))
