from django.urls import path

from demo import message_pages, views
from spellbook import urls as product
from spellbook.urls import handler400, handler403, handler404, handler500

__all__ = ["handler400", "handler403", "handler404", "handler500", "urlpatterns"]

urlpatterns = [
    path("demo/", views.welcome, name="demo_welcome"),
    path("demo/role/", views.switch_role, name="demo_role"),
    path("demo/outside/", views.use_outside_system, name="demo_outside"),
    path("demo/messages/", message_pages.messages, name="demo_messages"),
    *product.urlpatterns,
]
