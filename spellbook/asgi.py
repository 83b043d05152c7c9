import os

from a2wsgi import WSGIMiddleware
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "spellbook.settings")

# Django's views are synchronous, and run about twice as fast this way as through its own ASGI.
application = WSGIMiddleware(get_wsgi_application(), workers=12)  # type: ignore[arg-type]

# Imported late, because it needs Django to be ready.
from integrations.slack import socket_mode  # noqa: E402

socket_mode.start()
