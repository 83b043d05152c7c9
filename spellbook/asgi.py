import os

from django.core.wsgi import get_wsgi_application

from spellbook.lanes import Lanes
from spellbook.loading import warm_up

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "spellbook.settings")

application = Lanes(get_wsgi_application())
warm_up()

# Imported late, because it needs Django to be ready.
from integrations.slack import socket_mode  # noqa: E402

socket_mode.start()
