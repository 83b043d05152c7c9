from django.db import transaction

from core.wake import wake, without_waking


def test_a_commit_wakes_the_workers_unless_its_job_says_not_to(
    db, settings, django_capture_on_commit_callbacks
):
    settings.WAKE_WORKERS = True
    with django_capture_on_commit_callbacks() as wakes, transaction.atomic():
        with without_waking():
            wake()
        wake()
    assert len(wakes) == 1
