"""Whether a diff is for the dbt project of its asset, and whether it applies there."""

from collections.abc import Sequence
from contextlib import suppress

from unidiff.patch import PatchSet

from catalog.commits.repositories import branch_head, project_of
from catalog.dbt_projects import dbt_definitions
from catalog.models import Asset
from connectors.dbt.commits.diffs import Tree
from connectors.errors import Refused
from connectors.formats.patches import paths_of
from core.errors import Invalid


def is_for_project(tree: Tree, diff: str, asset: Asset) -> bool:
    """A diff can also be for a loader or a scheduler, whose code is in another repository."""
    is_built = dbt_definitions().filter(asset=asset).exclude(key__startswith="source.").exists()
    paths = [path for file in PatchSet(diff) for path in paths_of(file) if path]
    return tree.knows(diff) or (is_built and any(path.endswith(".sql") for path in paths))


def require_applies(diff: str, asset: Asset, earlier: Sequence[str]) -> None:
    """`earlier` are the diffs that are merged first. It may call GitHub."""
    if head := branch_head(asset):
        tree, where = Tree.of_commit(head.repository, head.sha), f"{head.name} at {head.sha[:12]}"
    elif (project := project_of(asset)) and project.path and project.path.is_dir():
        tree, where = Tree.of_folder(project.path), f"the project {project.name}"
        # Without its repository, nothing says which folders a path from the root passes.
        diff, *earlier = (_from_project(each, project.path.parts) for each in (diff, *earlier))
    else:
        return
    for each in earlier:
        with suppress(Refused):  # It is refused as a step of its own, or is for elsewhere.
            tree.apply(each)
    try:
        if is_for_project(tree, diff, asset) and not tree.apply(diff):
            raise Refused("It has that change already.")
    except Refused as refusal:
        raise Invalid(f"The diff does not apply to {where}. {refusal}") from None


def _from_project(diff: str, folders: tuple[str, ...]) -> str:
    files = PatchSet(diff)
    for file in files:
        for side, mark in (("source_file", "a/"), ("target_file", "b/")):
            for start in range(1, len(folders)):
                written = f"{mark}{'/'.join(folders[start:])}/"
                if (name := getattr(file, side)).startswith(written):
                    setattr(file, side, mark + name.removeprefix(written))
        file.patch_info = None
    return str(files)
