"""People, teams, agents and their tokens."""
