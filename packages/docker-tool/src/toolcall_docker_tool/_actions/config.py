"""Show the resolved model."""

import json

from toolcall_command_executor import MASK, Outcome

from .._adjust.model import adjust_model
from .._arguments import SECRET_KEY
from .._call import DockerCall
from .._check.model import check_model
from .._engine.containers import list_containers
from .._load.loader import Loader
from .._model import Model, map_strings, select, variable_tables


def compose_config(call: DockerCall, loader: Loader) -> Outcome:
    """Return the model as written, and what `up` would adjust or refuse. It needs no engine."""
    everyone = list_containers(call.engine) if call.stack.has_engine() else []
    whole, service = loader.load(everyone), call.args.service
    loader.findings.refuse()
    model = select(whole, [service] if service else whole["services"])
    shown = map_strings(model if service else whole, call.redactor().redact)
    for table in (t for s in shown["services"].values() for t in variable_tables(s)):
        table.update(
            {key: MASK for key, value in table.items() if value and SECRET_KEY.search(key)}
        )

    adjustments = adjust_model(model, call.files, call.allowed)
    findings = call.findings()
    check_model(model, call.files, findings)
    call.notes += loader.chosen.notes(call.args)
    call.notes += [adjustment.sentence(call.allowed) for adjustment in adjustments]
    refusal = f"compose_up would be refused:\n{findings.report()}\n" if findings else ""
    return Outcome(_fitted(shown, call.settings.max_output_length), loader.warnings + refusal, 0)


def _fitted(model: Model, limit: int) -> str:
    """Return valid JSON within the limit, by leaving out the largest parts."""

    def dump(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    services = model["services"]
    for service in services.values():
        for key in [key for key, value in service.items() if value is None]:
            del service[key]
    parts = [(model, key) for key in model if key != "services"]
    parts += [(services, name) for name in services]
    size = len(dump(model))
    for table, key in sorted(parts, key=lambda part: -len(dump(part[0][part[1]]))):
        length = len(dump(table[key]))
        note = f"{length:,} characters omitted; pass 'service' to see less"
        if size > limit and length > len(note) + 2:
            table[key] = note
            size -= length - len(note) - 2
    if size > limit:
        return dump({"omitted": f"{len(services)} services; pass 'service' to see one"})
    return dump(model)
