"""Making a branch of exchanges that were asked in another order, or in another place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nbagent.history.branch import Exchange
from nbagent.history.handles import with_handles_renamed
from nbagent.history.tree import Tree


class Found(NamedTuple):
    """An exchange and the tree that it is in. One that was read from a cell's output is in none."""

    exchange: Exchange
    tree: Tree | None


def is_lined_up(tree: Tree, wanted: Sequence[Found]) -> bool:
    return [node.key for node in tree.branch().prompts()] == [each.exchange.prompt.key for each in wanted]


def line_up(tree: Tree, wanted: Sequence[Found]) -> None:
    """Make these exchanges the branch. Where no path has them in this order, they are copied to one."""
    with tree.lock:
        if is_lined_up(tree, wanted):
            return
        path = _longest_path(tree, wanted)
        tree.rewind(path[-1].nodes[-1].id if path else None)
        renamed: dict[str, str] = {}
        for found in wanted[len(path) :]:
            tree.close_calls()
            _copy(tree, found, renamed)


def _longest_path(tree: Tree, wanted: Sequence[Found]) -> list[Exchange]:
    """As many of the first exchanges as the tree already has in this order."""
    present = {(tree.exchange_before(each.prompt), each.prompt.key): each for each in tree.all_exchanges()}
    path: list[Exchange] = []
    for exchange, _ in wanted:
        following = present.get((path[-1].id if path else None, exchange.prompt.key))
        if following is None or len(following.nodes) < len(exchange.nodes):
            break
        path.append(following)
    return path


def _copy(tree: Tree, found: Found, renamed: dict[str, str]) -> None:
    """Exchanges from different branches may each have made a `@result_1`, so the later one is renamed."""
    for node in found.exchange.nodes:
        for handle in filter(None, (result.handle for result in node.message.results)):
            branch = tree.branch()
            renamed[handle] = branch.next_handle() if handle in branch.handles else handle
        tree.append_copy(node, with_handles_renamed(node.message, renamed), found.tree)
