"""Bringing what dbt and OpenLineage know into the catalog."""
