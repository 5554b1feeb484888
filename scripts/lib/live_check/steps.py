"""The steps of the check. Each is printed, timed and put into the report, so a title holds no ID."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .account import MOST_NODES, TAG, Account, Quote
from .report import Step
from .runner import Failure, Interrupted, say

# How long a listing may lag behind a launch or a deletion.
PATIENCE_SECONDS = 60
# How long EC2's first status checks may take.
HEALTH_SECONDS = 360


@dataclass(frozen=True)
class Extras:
    """The steps that a user must ask for."""

    second_image: str | None
    rolls: bool
    adopts: bool
    scarce: Quote | None


class Unchecked(Exception):
    """Ends a step that cannot be judged. The check goes on."""


@contextmanager
def step(account: Account, title: str) -> Iterator[None]:
    say(f"{title} ...")
    record, start = Step(title), time.monotonic()
    account.report.steps.append(record)
    try:
        yield
        record.outcome = "passed"
        say(f"  passed in {time.monotonic() - start:.0f} s")
    except Unchecked as cause:
        record.outcome = "not checked"
        say(f"  not checked: {cause}")
    finally:
        record.seconds = round(time.monotonic() - start)


def look(account: Account, title: str, find_fault: Callable[[], str | None]) -> None:
    """A step that asks a vendor's SDK, which may lack credentials or permissions that the provider has."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    with step(account, title):
        while True:
            try:
                fault = find_fault()
            except Exception as error:  # The SDKs share no base class.
                raise Unchecked(error) from error
            if not fault:
                return
            if time.monotonic() > give_up:
                raise Failure(fault)
            if account.runner.was_interrupted:
                raise Interrupted
            time.sleep(2)


def survey(account: Account, quote: Quote) -> None:
    """What only reads, and needs permissions of its own."""
    reads: dict[str, Callable[[], str]] = {
        "Listing reservations": account.list_reservations,
        "Pricing it in every region": lambda: account.price_everywhere(quote),
    }
    if account.location["cloud"] == "aws":
        reads["Listing Capacity Blocks"] = account.list_blocks
    for title, read in reads.items():
        with step(account, title):
            try:
                say(f"  {read()}")
            except Failure as failure:
                raise Unchecked(failure) from None


def look_at_node(account: Account, node: str) -> None:
    witness = account.witness()
    disks = 2 if account.location["cloud"] == "aws" else 1

    def lacks_disk() -> str | None:
        found = witness.disks()
        return None if len(found) >= disks else f"{node} has no data disk. The cloud lists {found}."

    def lacks_tag() -> str | None:
        remedy = "On AWS, the policy must allow tags on network interfaces."
        is_tagged = TAG in witness.interface_tags(node)
        return None if is_tagged else f"The interface of {node} lacks the fleet's tags. {remedy}"

    look(account, "Finding its data disk", lacks_disk)
    look(account, "Reading its interface's tags", lacks_tag)


def await_health(account: Account, rank: int, title: str) -> None:
    """`ok` takes both the node's own verdict and the cloud's."""
    give_up = time.monotonic() + HEALTH_SECONDS
    with step(account, title):
        while True:
            status, reason = account.health(rank)
            if status == "ok":
                return
            if "could not be read" in reason:
                raise Unchecked(reason)
            if status != "unknown" or "no verdict" in reason or time.monotonic() > give_up:
                raise Failure(f"Rank {rank} is {status}. {reason}")
            time.sleep(5)


def look_for_disks(account: Account) -> None:
    witness = account.witness()

    def has_disks() -> str | None:
        left = ", ".join(witness.disks())
        return f"THESE DISKS REMAIN, and are billed until you delete them: {left}" if left else None

    look(account, "Looking for disks that remain", has_disks)


def try_reimage(account: Account, quote: Quote, node: str, image: str) -> None:
    """Prints what the swap changed about the disk, which no documentation says."""
    witness = account.witness()
    before: dict[str, object] = {}

    def compare_disks() -> str | None:
        after = witness.root_disk(node)
        if after["id"] == before["id"]:
            return f"{node} still has the root disk {before['id']}."
        if witness.has_root_disk(str(before["id"])):
            return f"THE OLD ROOT DISK REMAINS, and is billed until you delete it: {before['id']}"
        for name, old in before.items():
            account.report.root_disk_kept[name] = after[name] == old
            say(f"  {name}: {old}" + (", kept" if after[name] == old else f" became {after[name]}"))
        return None

    def note_disk() -> None:
        before.update(witness.root_disk(node))

    look(account, "Reading its root disk", note_disk)
    with step(account, "Re-imaging it"):
        if account.reimage(quote, image) != [node]:
            raise Failure(f"Rank 0 is no longer {node}.")
    await_health(account, 0, "Reading its GPU check on the new image")
    if before:
        look(account, "Comparing its root disks", compare_disks)


def try_adoption(account: Account, quote: Quote, node: str) -> None:
    with step(account, "Having another fleet adopt it"):
        try:
            account.witness().remove_marks(node)
        except Exception as error:  # The SDKs share no base class.
            raise Unchecked(error) from error
        give_up = time.monotonic() + PATIENCE_SECONDS
        while account.running() and time.monotonic() < give_up:
            time.sleep(2)
        if account.adopt(quote, node) != [node]:
            raise Failure(f"The other fleet does not hold just {node}.")


def exercise(account: Account, quote: Quote, extras: Extras) -> None:
    with step(account, "Launching one node"):
        first = account.scale(quote, 1)
    look_at_node(account, first[0])
    await_health(account, 0, "Reading its GPU check and its health")
    if account.is_on_fabric:
        with step(account, "Reading its place in the network"):
            if not account.refreshed()["node_topology"]:
                raise Unchecked("The cloud tells none for this type, or you may not read it.")
    for title, node_count in ((f"Scaling up to {MOST_NODES}", MOST_NODES), ("Scaling down to one", 1)):
        with step(account, title):
            if account.scale(quote, node_count)[:1] != first:
                raise Failure(f"Rank 0 is no longer {first[0]}.")
        if node_count > 1:
            await_health(account, node_count - 1, "Reading whether the new node knows its place")
    with step(account, "Planning its import into another state"):
        if account.plan_import() != first:
            raise Failure(f"An import would not hold just {first[0]}.")
    with step(account, "Watching it for one round"):
        account.watch()
    if extras.second_image:
        try_reimage(account, quote, first[0], extras.second_image)
    if extras.rolls:
        with step(account, "Rolling it to write-only user data"):
            predecessor, first = first, account.roll(quote)
            if first == predecessor:
                raise Failure(f"Rank 0 is still {first[0]}.")
        await_health(account, 0, "Reading whether its successor ran that user data")
    if extras.adopts:
        try_adoption(account, quote, first[0])
    if extras.scarce:
        with step(account, "Asking for the scarce type"):
            if account.try_launch(extras.scarce):
                raise Unchecked("The cloud had one, so there was no refusal to time.")
