"""Verdicts that depend on what a check has measured before."""
