"""The home folder, the private servers and the processes of `spellbook up`. Free of Django."""
