"""Where a case runs. Only this package knows one device from another.

The coordinator imports these modules too, so they import torch within the methods that need it.
"""
