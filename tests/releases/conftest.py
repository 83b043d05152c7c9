from tests.releases import RELEASES

# Parametrised over nothing, its tests would count as skipped.
collect_ignore = [] if RELEASES else ["test_releases.py"]
