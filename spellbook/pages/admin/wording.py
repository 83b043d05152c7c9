"""What the forms call their fields. A field that is not listed still shows, under its own name."""

_OWNER = "A person's email address, or a team's name."
_RULE = "Only for imported assets with this value."

# By field, or by section and field. Each is a label and a hint.
WORDS = {
    "email": ("Email", "It identifies them, and cannot be changed later."),
    "role": ("Role", "An admin also changes the settings. An auditor only reads."),
    "slack": ("Slack member ID", "Like U012AB3CD. Slack shows it in the profile's menu."),
    "subject": (
        "Single sign-on subject",
        "Their permanent id at the provider. Left empty, their next sign-in fills it in.",
    ),
    "people.active": ("Active", "Unticking ends their sign-ins and their agents' tokens for good."),
    "members": ("Members", "Any one of them can answer for the team."),
    "pagerduty_schedule": (
        "PagerDuty schedule",
        "Its id. The members are then whoever is on call.",
    ),
    "teams.connection": ("PagerDuty connection", "Needed only if there are several."),
    "acts_for": ("Acts for", "This person co-authors what it proposes, and cannot approve that."),
    "agents.active": ("Active", "Unticking revokes its tokens for good."),
    "autonomy": ("Autonomy", "What Spellbook and agents may do here."),
    "answer_within": ("Time to answer", "For each person asked. Such as 30m or 1h."),
    "approval_lasts": ("An approval lasts", "How long it waits for its step to start."),
    "undo_lasts": ("SQL can be undone for", "How long row images stay in the warehouse."),
    "unasked_per_hour": ("Unasked runs an hour", "At this limit a person is called."),
    "escalate_to": ("Escalate to", "Who is asked next, in order. One person or team on each line."),
    "channel": ("Slack channel", "Where its incidents are posted."),
    "page": ("Page through", "A PagerDuty connection."),
    "page_from": ("Page from", "The lowest severity that pages."),
    "owner": ("Owner", _OWNER),
    "also_approves": ("Also approves", "One person or team on each line."),
    "assets.connection": ("Connection", "Where its table is. Checks need this."),
    "table": ("Table", "Only if it differs from the asset's name."),
    "acts_at": ("Acts on its data at", "Such as 10:00 America/Chicago, or Mon-Fri 07:30 UTC."),
    "reads": ("Reads", "One asset on each line, besides those that imports found."),
    "writes": ("Writes", "One asset on each line, besides those that imports found."),
    "folder": ("In the dbt folder", "Such as models/finance."),
    "group": ("dbt group", _RULE),
    "tag": ("Tag", _RULE),
    "package": ("dbt package", _RULE),
    "namespace": ("OpenLineage namespace", _RULE),
    "meta_owner": ("Owner in its metadata", _RULE),
    "every": ("Run every", "Such as 5m. Left empty, it runs on demand and after reported runs."),
    "columns": ("Or several columns", "One on each line."),
    "matches": ("Every value matches", "A regular expression."),
    "never_matches": ("Or no value matches", "A regular expression."),
    "sql": ("SQL", "One SELECT that returns a number. Left empty, the metric is pushed."),
    "min": ("At least", ""),
    "max": ("At most", ""),
    "segment_by": ("Segment by", "Up to four columns, one on each line."),
    "other": ("Other asset", ""),
    "issuer": ("Issuer", "Exactly as the provider gives it, such as https://id.example.com."),
    "client_secret": (
        "Client secret",
        "Not the secret, but the variable that holds it where Spellbook runs.",
    ),
    "sso.name": ("Name", "The button says “Sign in with” and then this."),
    "audience": (
        "Audience",
        "Set it to accept the provider's OAuth access tokens from assistants.",
    ),
    "scopes": ("More scopes", "One on each line. Some providers send groups only if asked."),
    "groups": ("Groups and teams", "One on each line: the provider's group -> a team here."),
    "required_for_decisions": (
        "Required for decisions",
        "Passwords, links and Slack then cannot approve, deny, hand off or change settings.",
    ),
}

KINDS = {
    "unique": "No value repeats.",
    "not_null": "No value is null.",
    "row_count": "The number of rows is within bounds.",
    "freshness": "The newest row is recent enough.",
    "pattern": "Every value, or none, matches a pattern.",
    "metric": "A number is within bounds, or within what it has learned.",
    "volume": "As many rows arrive as usual.",
    "schema": "No column is removed, renamed or retyped.",
    "parity": "Two assets agree.",
}
