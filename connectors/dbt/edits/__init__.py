"""Reading and editing a model's SQL and a source's YAML, through their Jinja."""
