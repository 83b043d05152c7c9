"""Plain clients of outside data systems. No models and no Django."""
