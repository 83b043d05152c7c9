"""Names the likely cause from evidence alone. No language model is involved."""
