"""Proposals, their steps, and the approvals that each step needs."""
