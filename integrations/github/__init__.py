"""Pull requests: a comment on what each would reach, and what its merge changes and completes."""
