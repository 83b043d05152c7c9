"""The pinned files are exactly what pyproject.toml resolves to. `make requirements` mends them."""

import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def applies(requirement, extras=()):
    marker = requirement.marker
    return marker is None or any(marker.evaluate({"extra": extra}) for extra in {"", *extras})


def pins(name):
    lines = [line for line in (ROOT / name).read_text().splitlines() if not line.startswith("#")]
    pinned = [each for each in map(Requirement, lines) if applies(each)]
    return {canonicalize_name(each.name): str(each.specifier).removeprefix("==") for each in pinned}


@pytest.mark.parametrize(
    ("file", "wanted"),
    [
        ("requirements.txt", PROJECT["dependencies"]),
        (
            "requirements-demo.txt",
            PROJECT["dependencies"] + PROJECT["optional-dependencies"]["demo"],
        ),
        ("requirements-dev.txt", PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]),
    ],
)
def test_the_pins_satisfy_the_project_with_nothing_missing_or_spare(file, wanted):
    pinned, queue, seen = pins(file), [*map(Requirement, wanted)], set()
    while queue:
        requirement = queue.pop()
        name = canonicalize_name(requirement.name)
        if name == PROJECT["name"]:
            extras = PROJECT["optional-dependencies"]
            queue += [Requirement(each) for extra in requirement.extras for each in extras[extra]]
            continue
        assert name in pinned, f"{name} is not pinned"
        assert requirement.specifier.contains(pinned[name], prereleases=True), requirement
        assert metadata.version(name) == pinned[name]
        if (name, frozenset(requirement.extras)) not in seen:
            seen.add((name, frozenset(requirement.extras)))
            needs = map(Requirement, metadata.requires(name) or [])
            queue += [each for each in needs if applies(each, requirement.extras)]
    assert {name for name, _ in seen} == set(pinned)
