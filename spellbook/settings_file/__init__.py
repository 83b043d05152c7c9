"""The YAML file that `spellbook apply` reads."""
