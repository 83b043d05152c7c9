"""Keeping the catalog in step with the systems that its sources read."""
