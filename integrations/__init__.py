"""Slack, PagerDuty and email. They follow the log, and nothing below this layer knows of them."""
