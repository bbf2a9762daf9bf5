"""The pytest plug-in. Every pytest run imports `hooks`, which imports the rest only on use."""
