"""Launches, scales and destroys the cheapest GPU fleet in a real account, and runs one probe.
It states the cost and asks before it spends, and cleans up after itself."""

import argparse
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections import ChainMap
from pathlib import Path

from .account import MOST_NODES, Account, Quote
from .report import Report
from .runner import Failure, Interrupted, Runner, say
from .steps import Extras, exercise, look_for_disks, step, survey
from .witness import has_sdks

FAILED, DECLINED, INTERRUPTED = 1, 3, 130


def identifier(text: str) -> str:
    # It goes into a configuration, where `${` would start an expression.
    if not re.fullmatch(r"[\w.:/=-]+", text.strip(), re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} may hold only letters, digits and these: . : / = - _")
    return text.strip()


def tag(text: str) -> dict[str, str]:
    key, is_pair, value = identifier(text).partition("=")
    if not is_pair:
        raise argparse.ArgumentTypeError(f"write {text!r} as KEY=VALUE")
    return {key: value}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/live-check", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--region", required=True, help="one region, such as us-east-2 or oci/us-ashburn-1/COMPARTMENT")
    add("--subnet", type=identifier, metavar="ID", help="needed on OCI; on AWS, the default VPC's")
    add(
        "--instance-type",
        type=identifier,
        metavar="NAME",
        help="in place of the cheapest with one NVIDIA GPU",
    )
    add("--image", type=identifier, metavar="ID", help="in place of the default image")
    add(
        "--reimage-to",
        type=identifier,
        metavar="ID",
        help="also swap the last node's root disk for this image",
    )
    add("--roll", action="store_true", help="also renew the last node by launching its successor")
    add("--adopt", action="store_true", help="also untag the last node, and have another fleet adopt it")
    add("--rdma", action="store_true", help="launch on an RDMA fabric, with public addresses")
    add("--kms-key", type=identifier, metavar="ID", help="encrypt the disks with this key")
    add("--launch-template", type=identifier, metavar="ID:VERSION", help="launch from this one, on AWS")
    add("--target-group", type=identifier, metavar="ARN", help="register the nodes with this one, on AWS")
    add(
        "--tag",
        type=tag,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="tag the nodes so; repeatable",
    )
    add("--defined-tag", type=tag, metavar="NAMESPACE.KEY=VALUE", help="tag the nodes so, on OCI")
    add("--scarce-type", type=identifier, metavar="NAME", help="also ask for one of these, to time a refusal")
    add("--report", type=Path, default=Path("live-check.json"), metavar="FILE", help="(live-check.json)")
    add("--client", choices=("terraform", "tofu"), help="by default, the first of these that is installed")
    add("--programs", type=Path, metavar="FOLDER", help="take both programs from here, and build nothing")
    add("--yes", action="store_true", help="spend without asking")
    # See run_module in setup.sh.
    add("--needs", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if "," in options.region:
        parser.error("--region: name one region")
    if options.reimage_to and options.reimage_to == options.image:
        parser.error("--reimage-to: name another image than --image")
    if options.target_group and (options.roll or options.reimage_to):
        parser.error(
            "--target-group: the nodes serve nothing, so a renewal would fail; try it in another run"
        )
    if options.report.is_dir() or not os.access(options.report.parent, os.W_OK):
        parser.error(f"--report: {options.report} cannot be written; name a file in a folder of yours")
    if options.programs and not (options.programs / "gpufleet").is_file():
        parser.error(f"--programs: {options.programs} has no gpufleet; name a folder such as target/release")
    return options


def environment(folder: Path) -> dict[str, str]:
    """The user's credentials, without the user's settings for the client. OCI's may be in TF_VAR_*."""
    kept = {name: value for name, value in os.environ.items() if not re.match(r"(TF|TOFU)_(?!VAR_)", name)}
    (folder / "client.tfrc").touch()
    return kept | {
        "TF_CLI_CONFIG_FILE": str(folder / "client.tfrc"),
        "TF_CLI_ARGS": "-no-color",
        "TF_IN_AUTOMATION": "1",
        "TF_INPUT": "0",
        "TF_LOG_PROVIDER": "debug",
        "TF_LOG_PATH": str(folder / "provider.log"),
        "CHECKPOINT_DISABLE": "1",
        "GPUFLEET_CACHE_DIR": str(folder / "cache"),
    }


def launch_arguments(options: argparse.Namespace) -> dict[str, object]:
    given = {
        "kms_key_id": options.kms_key,
        "launch_template": options.launch_template,
        "target_group_arns": options.target_group and [options.target_group],
        "defined_tags": options.defined_tag,
    }
    return {name: value for name, value in given.items() if value}


def agrees(account: Account, quote: Quote, scarce: Quote | None, has_agreed: bool) -> bool:
    say(
        f"\nThis launches up to {MOST_NODES} on-demand {quote.instance_type} in {account.location['region']}, "
        f"as the fleet {account.name}.\n"
        f"  The nodes cost at most ${quote.fleet_hourly:.2f} an hour, or ${quote.fleet_hourly / 2:.2f} "
        "if the check takes 30 minutes. Disks and addresses are extra.\n"
        f"  The probe costs at most ${quote.probe_budget:.2f}.\n"
    )
    if scarce:
        say(
            f"It also asks for one {scarce.instance_type}. If there is one, it costs ${scarce.node_hourly:.2f} an hour "
            "until it is terminated, which is done at once. OCI bills bare metal for an hour at least.\n"
        )
    if has_agreed:
        return True
    if not sys.stdin.isatty():
        say("There is no terminal to ask on. Add --yes to go ahead.")
        return False
    say('Go ahead? Only "yes" does.')
    return sys.stdin.readline().strip().lower() == "yes"


def spend(account: Account, quote: Quote, extras: Extras) -> None:
    runner = account.runner
    by_hand = shlex.join(account.destroy_command())
    say(f"Ctrl-C cleans up. If this is killed instead, run: {by_hand}")
    runner.catch_signals()
    try:
        exercise(account, quote, extras)
    except Failure as failure:
        # Said now, since cleaning up takes minutes and may fail too.
        say(f"  failed: {failure}")
        raise Failure("The fleet was destroyed, and nothing is left running.") from None
    finally:
        runner.is_shielded = True
        try:
            with step(account, "Destroying the fleet"):
                account.destroy()
        except Failure as failure:
            listing = shlex.join([account.gpufleet, "fleets", f"--region={account.region}"])
            raise Failure(
                f"{failure}\n\nNODES MAY STILL BE RUNNING. Run:\n  {by_hand}\n  {listing}"
            ) from None
    if runner.was_interrupted:
        raise Interrupted
    look_for_disks(account)
    # Still shielded: it is short, and only its exit code tells whether it left a reservation.
    with step(account, "Probing for capacity"):
        say(f"  {account.probe(quote)}")


def check(options: argparse.Namespace, runner: Runner, report: Report) -> int:
    client = options.client or ("terraform" if shutil.which("terraform") else "tofu")
    account = Account(runner, report, client, options.programs.resolve(), options.region)
    with step(account, "Reading the account, which is free"):
        account.open(options.subnet, options.image)
        account.use(options.rdma, launch_arguments(options), dict(ChainMap(*options.tag)))
        quote = account.quote(options.instance_type, MOST_NODES)
        account.plan(quote)
        scarce = account.quote(options.scarce_type, 1) if options.scarce_type else None
    report.setting["instance_type"] = quote.instance_type
    survey(account, quote)
    if not agrees(account, quote, scarce, options.yes):
        say("Nothing was launched.")
        return DECLINED
    spend(account, quote, Extras(options.reimage_to, options.roll, options.adopt, scarce))
    say("\nThe live check passed, and nothing is left running.")
    return 0


def main() -> int:
    options = parse()
    if options.needs:
        programs, sdks = "" if options.programs else "debug", "" if has_sdks() else "sdks"
        print("needs", options.client or "client", programs, sdks)
        return 0
    folder = Path(tempfile.mkdtemp(prefix="gpufleet-live-check-"))
    runner, report = Runner(folder, environment(folder)), Report()
    try:
        status = check(options, runner, report)
    except (Interrupted, KeyboardInterrupt):
        say("Interrupted. Nothing is left running.")
        status = INTERRUPTED
    except (Failure, OSError) as failure:
        say(f"\nThe live check failed. {failure}\nWhat each command printed is in {runner.log}")
        status = FAILED
    report.outcome = {0: "passed", FAILED: "failed", DECLINED: "declined", INTERRUPTED: "interrupted"}[status]
    try:
        report.write(options.report, folder / "provider.log")
        say(f"{options.report} has a report without account details. Please send it to us.")
    except OSError as error:
        say(f"The report could not be written: {error}")
    if status != FAILED:
        shutil.rmtree(folder)
    return status


if __name__ == "__main__":
    sys.exit(main())
