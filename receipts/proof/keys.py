"""Ed25519 keys as PEM."""

import hashlib
import re
from collections.abc import Sequence

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from core.errors import Invalid

FILE_LIMIT = 64 * 1024
_PUBLIC_BLOCK = re.compile(rb"-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----")
Trusted = Ed25519PublicKey | Sequence[Ed25519PublicKey]
"""One key, or an installation's keys, newest first."""


def each(trusted: Trusted) -> Sequence[Ed25519PublicKey]:
    return trusted if isinstance(trusted, Sequence) else [trusted]


def new_private_pem() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def read_private(pem: bytes) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Invalid("The signing key is not an Ed25519 private key in PEM form.")
    return key


def read_public(pem: bytes) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Invalid(
            "The key is not an Ed25519 public key in PEM form. `spellbook key` prints it."
        )
    return key


def read_trusted(pem: bytes) -> list[Ed25519PublicKey]:
    return [read_public(block) for block in _PUBLIC_BLOCK.findall(pem) or [pem]]


def public_halves(key_file: bytes) -> list[Ed25519PublicKey]:
    """Of a private key, and of the retired keys that follow it in its file."""
    return [read_private(key_file).public_key(), *map(read_public, _PUBLIC_BLOCK.findall(key_file))]


def rotated(key_file: bytes) -> bytes:
    """A key file with a new private key. The old one stays only as its public half."""
    return new_private_pem() + public_pem(public_halves(key_file)).encode()


def public_pem(trusted: Trusted) -> str:
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return "".join(key.public_bytes(*form).decode() for key in each(trusted))


def fingerprint(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]


def signed(key: Ed25519PublicKey, signature: bytes, message: bytes) -> bool:
    try:
        key.verify(signature, message)
    except InvalidSignature:
        return False
    return True
