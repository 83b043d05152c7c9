from django import forms

from core.forms import TextField
from steps.forms import StepForm


class SqlForm(StepForm):
    description = "Spellbook runs one statement"

    statement = TextField(
        help_text="One INSERT, UPDATE, DELETE or MERGE. It first gets a dry run on a copy.",
        rows=5,
        is_code=True,
    )
    row_limit = forms.IntegerField(
        label="Most rows that it may touch",
        help_text="Optional. Otherwise a tenth more than in the dry run.",
        required=False,
    )
