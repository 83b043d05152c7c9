"""Pages, their resolution, acknowledgements coming back, and who is on call."""
