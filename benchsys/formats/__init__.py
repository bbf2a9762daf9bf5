"""Importers and exporters, a file each. Nothing here knows the store."""
