"""The dashboard's queries. Each reads one page's worth, however large the store is."""
