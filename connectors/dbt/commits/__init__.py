"""A dbt project in git: its commits, what each edit reaches, and proposed diffs."""
