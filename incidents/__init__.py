"""Checks, their runs, and the incidents that failures open."""
