"""Email, through Django's SMTP backend. Its links open a page, and never decide."""
