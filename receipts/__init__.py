"""The append-only log, its Merkle tree and the receipts sealed from it."""
