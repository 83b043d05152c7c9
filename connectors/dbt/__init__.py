"""Readers of the files that dbt writes into its target folder."""
