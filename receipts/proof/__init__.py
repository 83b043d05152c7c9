"""The receipt format and its verifier. Nothing here needs Django, a database or a network."""
