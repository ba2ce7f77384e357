"""Measure masking in both directions: false hits in real files, and misses of made-up secrets.

    python tools/benchmarks/masking.py [--show] FOLDER...

Each text file of each folder, with its dependencies, is masked as `file_read` masks it. The keeper
knows the folder's own secrets and those of a typical `.env`. `--show` prints each masked line, so
that a reader can tell true hits from false ones.
"""

import argparse
import base64
import collections
import html
import json
import os
import random
import shlex
import string
import tempfile
import timeit
import uuid
from pathlib import Path
from urllib.parse import quote, quote_plus

from toolcall_safe_path import Workspace

TYPICAL = {
    "APP_KEY": "base64:2fl+Ktvkfl+Fuz4Qp/A75G2RTiWVA/ZoKZvp6fiiM10=",
    "DB_PASSWORD": "password",
    "GF_SECURITY_ADMIN_PASSWORD": "grafana",
    "STORAGE_KEY": "settings",
    "JWT_SECRET": "secret",
    "API_TOKEN": "access_token",
    "SECRET_KEY": "secret_key",
    "MAIL_PASSWORD": "Tr0ub4dor&3",
}
ALPHANUMERIC = string.ascii_letters + string.digits
KEYS = ["DB_PASSWORD", "API_KEY", "JWT_SECRET", "accessToken", "SMTP_PASS", "CLIENT_SECRET"]
UNTELLING_KEYS = ["STRIPE", "SENTRY", "SIGNER", "MAILGUN"]
PRINTERS = [
    str,
    json.dumps,
    lambda value: json.dumps(value).replace("/", "\\/"),
    repr,
    shlex.quote,
    html.escape,
    quote_plus,
    lambda value: f"postgres://app:{quote(value, safe='')}@db/shop",
    lambda value: "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'",
    lambda value: base64.b64encode(f"user:{value}".encode()).decode(),
]
ROUNDS = 1000


def count_hits(folder, show):
    """Return the numbers of ordinary text files, of their bytes, and of masked lines."""
    files = size = hits = 0
    with Workspace(folder) as workspace:
        secrets = workspace.secrets
        secrets.learn_variables(TYPICAL)
        for parent, folders, names in os.walk(folder):
            folders[:] = [name for name in folders if name != ".git"]
            for file in (Path(parent, name) for name in names):
                path = str(file.relative_to(folder))
                if file.is_symlink() or secrets.kind(path) != "ordinary":
                    continue
                text = file.read_bytes().decode(errors="replace")
                if "\0" in text:
                    continue
                files, size = files + 1, size + file.stat().st_size
                masked = secrets.mask(path, text)
                if masked == text:
                    continue
                for line, shown in zip(text.split("\n"), masked.split("\n"), strict=True):
                    hits += line != shown
                    if show and line != shown:
                        start = max(0, shown.index("***MASKED") - 50)
                        print(f"  {path}: {line[start : start + 130].strip()}")
    return files, size, hits


def generators(rng):
    def pick(characters, shortest, longest):
        return "".join(rng.choices(characters, k=rng.randint(shortest, longest)))

    words = ["summer", "dragon", "monkey", "purple", "battery", "staple", "orange", "castle"]
    return {
        "letters and digits, 20 to 64": lambda: pick(ALPHANUMERIC, 20, 64),
        "hexadecimal, 32 to 64": lambda: pick("0123456789abcdef", 32, 64),
        "Base64 of 32 bytes": lambda: base64.b64encode(rng.randbytes(32)).decode(),
        "UUID": lambda: str(uuid.UUID(int=rng.getrandbits(128))),
        "with punctuation, 10 to 24": lambda: pick(ALPHANUMERIC + '!#$%&*+/<=>?@^_~"\\', 10, 24),
        "a word and a number": lambda: f"{rng.choice(words).title()}{rng.randint(1000, 9999)}!",
        "four words": lambda: "-".join(rng.sample(words, 4)),
        "one word": lambda: rng.choice(words),
    }


def count_misses():
    """Count, for each kind of value and key, what the view of `.env` and what output shows."""
    rng = random.Random(1)
    misses = collections.Counter()
    for kind, generate in generators(rng).items():
        for keys in (KEYS, UNTELLING_KEYS):
            with tempfile.TemporaryDirectory() as folder, Workspace(folder) as workspace:
                pairs = [(rng.choice(keys), generate()) for _ in range(ROUNDS)]
                text = "".join(f"{key}='{value}'\n" for key, value in pairs)
                Path(folder, ".env").write_text(text)
                view = workspace.secrets.mask(".env", text).splitlines()
                redactor = workspace.secrets.redactor()
                for (_, value), line in zip(pairs, view, strict=True):
                    printer = rng.choice(PRINTERS)
                    shown = redactor.redact(f"failed with {printer(value)} at start")
                    misses[kind, keys is KEYS, "view"] += "'***MASKED***'" not in line
                    misses[kind, keys is KEYS, "output"] += is_missed(value, printer, shown)
    return misses


def is_missed(value, printer, shown):
    """Whether the value is still shown, or any eight characters of the way it was printed."""
    printed = printer(value)
    pieces = (printed[start : start + 8] for start in range(len(printed) - 7))
    return value in shown or any(piece in shown and piece not in printer("") for piece in pieces)


def time_masking(known):
    """Return the least time of masking 4 kB of this file, with so many secrets known."""
    text, generate = Path(__file__).read_text()[:4096], generators(random.Random(1))["UUID"]
    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as workspace:
        workspace.secrets.learn_variables(("API_KEY", generate()) for _ in range(known))
        return min(
            timeit.repeat(lambda: workspace.secrets.mask("a.py", text), number=1, repeat=500)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true")
    parser.add_argument("folders", nargs="*", type=Path)
    options = parser.parse_args()
    for folder in options.folders:
        files, size, hits = count_hits(folder, options.show)
        print(f"{folder.name}: {files} files, {size / 1e6:.1f} MB, {hits} masked lines")
    misses = count_misses()
    print(f"Missed of {ROUNDS}: in the view, in output, in output under a key that says nothing")
    for kind in generators(None):
        in_view = misses[kind, True, "view"] + misses[kind, False, "view"]
        print(
            f"  {kind}: {in_view}, {misses[kind, True, 'output']}, {misses[kind, False, 'output']}"
        )
    for known in (0, 500):
        print(f"Masking 4 kB with {known} known secrets: {time_masking(known) * 1000:.2f} ms")


if __name__ == "__main__":
    main()
