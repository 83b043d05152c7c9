"""Other monitors' alerts: a file for each sender, and what all of them go through."""
