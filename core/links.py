from django.conf import settings


def absolute(path: str) -> str:
    """The address of a page, for someone who is not on the site yet."""
    return f"{settings.SPELLBOOK_URL}{path}"
