"""Links that short commands print. `reverse` would import every view, and double their time."""

from core.links import absolute


def login_url(secret: str) -> str:
    return absolute(f"/sign-in/link/{secret}/")


def stop_url() -> str:
    return absolute("/stop/")
