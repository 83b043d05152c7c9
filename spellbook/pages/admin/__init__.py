"""The Settings area. Its forms come from the settings file's specs, and save as the file does."""
