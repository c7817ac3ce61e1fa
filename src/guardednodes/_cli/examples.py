"""What `--help` says after each command's options."""

DEMOS = {
    "charge": "three cycles and one charge, then six real faults against a flag and a ledger (the default)",
    "release": "what each kind of effect leaves behind when its work is rejected",
    "mirror": "a plan that fails, or is cancelled, and puts the world back",
    "agent": "a travel agent that books nothing twice, and takes a trip back; it needs the agents extra",
}

EXAMPLES = {
    "demo": ["mirror"],
    "list": ["--ledger effects.db --key A-1 --with-request", "--ledger effects.db --status in_doubt --csv"],
    "show": ["c685595d --ledger effects.db"],
    "resolve": [
        """c685595d --ledger effects.db --applied '{"receipt": "rcpt-001"}' --reason "on the statement\"""",
        '--from doubts.csv --ledger effects.db --reason "from the provider\'s log" --dry-run',
    ],
    "dismiss": ['c685595d --ledger effects.db --thread order-A-1 --reason "the order was withdrawn"'],
    "redo": ['c685595d --ledger effects.db --reason "it never reached the bank"'],
    "pause": ['shop.charge --ledger effects.db --reason "the prices are wrong"'],
    "unpause": ['shop.charge --ledger effects.db --reason "the prices are mended"'],
    "pauses": ["--ledger effects.db"],
    "erase": ['--owner ann --ledger effects.db --reason "she asked us to" --dry-run'],
    "ui": ["--ledger effects.db", "--demo"],
    "sweep": ["shop:graph --ledger effects.db --wait"],
    "recover": ["shop:graph --dry-run"],
    "status": ["--ledger effects.db --open"],
    "check": ["--ledger effects.db --older-than 15m"],
    "prune": ["--ledger effects.db --older-than 90d --dry-run"],
    "migrate": ["--ledger effects.db --dry-run"],
}


def epilog(command: str) -> str:
    demos = ["demos:", *(f"  {name:9}{text}" for name, text in DEMOS.items()), ""] if command == "demo" else []
    return "\n".join([*demos, "example:", *(f"  guardednodes {command} {example}" for example in EXAMPLES[command])])
