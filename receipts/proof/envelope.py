"""The DSSE envelope around a receipt."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from core.text import listing
from receipts.proof import keys
from receipts.proof.encoding import NotVerified, canonical, from_base64, read_json, to_base64

PAYLOAD_TYPE = "application/vnd.spellbook.receipt.v1+json"


def _signed_bytes(payload: bytes) -> bytes:
    kind = PAYLOAD_TYPE.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def wrap(payload: bytes, key: Ed25519PrivateKey) -> bytes:
    signature = {
        "keyid": keys.fingerprint(key.public_key()),
        "sig": to_base64(key.sign(_signed_bytes(payload))),
    }
    return canonical(
        {"payload": to_base64(payload), "payloadType": PAYLOAD_TYPE, "signatures": [signature]}
    )


def unwrap(file: bytes, trusted: keys.Trusted) -> tuple[bytes, Ed25519PublicKey]:
    """Return the payload and who signed it. The envelope may hold nothing unsigned besides."""
    match read_json(file, "The file"):
        case {
            "payload": str(encoded),
            "payloadType": str(payload_type),
            "signatures": [{"keyid": str(key_id), "sig": str(signature), **spare_in_signature}],
            **spare,
        } if not spare and not spare_in_signature:
            pass
        case _:
            raise NotVerified("The file is not a receipt: that is a DSSE envelope, signed once.")
    if payload_type != PAYLOAD_TYPE:
        raise NotVerified(f"The payload's type is {payload_type[:80]!r}, not {PAYLOAD_TYPE}.")
    given = {keys.fingerprint(key): key for key in keys.each(trusted)}
    if (key := given.get(key_id)) is None:
        raise NotVerified(
            f"The signature was made with another key: the receipt names {key_id[:40]!r}, "
            f"and the key given is {listing(map(repr, given), 'or')}."
        )
    payload = from_base64(encoded, "The payload")
    if not keys.signed(key, from_base64(signature, "The signature"), _signed_bytes(payload)):
        raise NotVerified("The signature does not match: the receipt was changed after signing.")
    return payload, key
