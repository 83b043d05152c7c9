from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings

from receipts.proof import keys


def signing_key() -> Ed25519PrivateKey:
    return keys.read_private(settings.SIGNING_KEY_FILE.read_bytes())
