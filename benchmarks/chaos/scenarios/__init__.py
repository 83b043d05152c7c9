"""What happens in each kind of case, with the settings and tables that it needs."""
