"""Domains, connections, assets, their lineage and their recorded changes."""
