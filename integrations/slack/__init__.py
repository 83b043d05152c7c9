"""Direct messages with buttons, and one thread for each incident."""
