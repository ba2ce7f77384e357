"""The rules of repair, diagnosis and mending, over generated histories and outside judges."""

import copy
import re
from itertools import chain

import pytest
import turnsafe
from hypothesis import given, settings
from hypothesis import strategies as st
from mistral_common.exceptions import InvalidMessageStructureException
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import MistralRequestValidatorV13, ValidationMode

from testing.histories import (
    calls,
    dump,
    interrupted,
    reply_messages,
    result_messages,
    shuffled,
    user,
    write,
)
from testing.pairing import PROVIDERS, violation
from testing.plugin import fault_rounds
from toolcall_integration_middleware import OrphanRepair, ResultMending, diagnose

repair = OrphanRepair("PLACEHOLDER").repair
mend = ResultMending().mend
every_provider = pytest.mark.parametrize("provider", PROVIDERS)
OUTPUTS = re.compile(r"output [\d.]+;|Go on|Fine")
thorough = settings(max_examples=fault_rounds(30) * 10)


def history_of(provider, turns):
    return write(provider, user(), *chain.from_iterable(turns))


def pieces(history):
    """Each block with its role: what a provider caches and signs."""
    found = []
    for message in history:
        content = message.get("parts") or message.get("content")
        found += [(message["role"], b) for b in content] if type(content) is list else [message]
    return found


def mistral_validate(history):
    messages = ChatCompletionRequest.from_openai(history).messages
    MistralRequestValidatorV13(ValidationMode.serving).validate_messages(messages)


def outside_verdict(provider, history):
    if provider == "mistral":
        mistral_validate(history)
    elif provider in ("openai-chat", "anthropic"):
        found = turnsafe.validate(history, provider.removesuffix("-chat")).violations
        # turnsafe wants Anthropic's ids unique in the whole history, and the API only in a turn.
        return [problem for problem in found if "was already used in" not in problem.message]
    return []


@every_provider
@thorough
@given(interrupted())
def test_a_history_with_lost_results_is_accepted_once_repaired(provider, turns):
    repaired = repair(history_of(provider, turns), provider)
    assert violation(provider, repaired) is None
    assert diagnose(repaired, provider) == []
    assert outside_verdict(provider, repaired) == []


def test_the_outside_judges_reject_what_is_not_repaired():
    steps = user(), calls("a"), user()
    for provider in ("openai-chat", "anthropic"):
        assert outside_verdict(provider, write(provider, *steps))
    with pytest.raises(InvalidMessageStructureException, match="Not the same number"):
        mistral_validate(write("mistral", *steps))
    mistral_validate(repair(write("mistral", *steps), "mistral"))


@every_provider
@thorough
@given(shuffled())
def test_repair_only_adds_and_is_idempotent(provider, steps):
    history = write(provider, *steps)
    before = copy.deepcopy(history)
    repaired = repair(history, provider)
    assert history == before
    assert [p for p in pieces(repaired) if "PLACEHOLDER" not in dump(p)] == pieces(history)
    assert repair(repaired, provider) is repaired
    assert dump(repair(before, provider)) == dump(repaired)
    assert "missing" not in {problem.kind for problem in diagnose(repaired, provider)}


@every_provider
@thorough
@given(interrupted())
def test_each_request_starts_with_the_bytes_of_the_one_before(provider, turns):
    last = repair(history_of(provider, turns), provider)
    for count in range(len(turns)):
        earlier = repair(history_of(provider, turns[:count]), provider)
        assert dump(last[: len(earlier)]) == dump(earlier)


@every_provider
@given(interrupted())
def test_a_user_who_speaks_again_moves_no_placeholder(provider, turns):
    earlier = pieces(repair(history_of(provider, turns), provider))
    later = pieces(repair(history_of(provider, [*turns, [user()]]), provider))
    assert later[:-1] == earlier


@every_provider
@thorough
@given(shuffled())
def test_diagnosis_agrees_with_the_providers_rules(provider, steps):
    history = write(provider, user(), *steps, user())
    assert bool(diagnose(history, provider)) == bool(violation(provider, history))


@every_provider
@thorough
@given(shuffled(), st.booleans())
def test_mending_and_repair_make_any_order_acceptable(provider, steps, mend_first):
    history = write(provider, user(), *steps, user())
    before = copy.deepcopy(history)
    first, second = (mend, repair) if mend_first else (repair, mend)
    sent = second(first(history, provider), provider)
    assert history == before
    assert sorted(OUTPUTS.findall(dump(sent))) == sorted(OUTPUTS.findall(dump(history)))
    assert mend(sent, provider) is sent
    assert diagnose(sent, provider) == []
    assert violation(provider, sent) is None
    assert outside_verdict(provider, sent) == []


IDS = st.sampled_from(["a" * 9, "b" * 9, "functions.read:0", "x" * 70, "null"])
NAMES = st.sampled_from(["tool_a", "tool b"])
ARGUMENTS = st.sampled_from([{}, {"a": 1}, '{"a": 1}', '{"a": "cu', "[1]", "", '{"a": NaN}'])
MADE = st.lists(st.tuples(IDS, NAMES, ARGUMENTS), min_size=1, max_size=4)


@every_provider
@given(st.lists(st.tuples(MADE, st.booleans()), max_size=3))
def test_mending_cures_every_refused_call_and_keeps_earlier_requests(provider, turns):
    history, earlier = write(provider, user()), []
    for number, (made, answered) in enumerate(turns):
        history += reply_messages(provider, made)
        answers = [(id, name, f"output {number}.{n};") for n, (id, name, _) in enumerate(made)]
        history += result_messages(provider, answers) if answered else []
        history += write(provider, user())
        before = copy.deepcopy(history)
        sent = repair(mend(history, provider), provider)
        assert history == before
        assert violation(provider, history) is None or diagnose(history, provider)
        assert violation(provider, sent) is None
        assert diagnose(sent, provider) == []
        assert sorted(OUTPUTS.findall(dump(sent))) == sorted(OUTPUTS.findall(dump(history)))
        assert sent[: len(earlier)] == earlier
        earlier = list(sent)


VOCABULARY = """
    role content parts type id name tool_calls tool_call_id function call_id output user
    assistant model tool tool_use tool_result tool_use_id toolUse toolResult toolUseId
    functionCall functionResponse response function_call function_call_output shell_call status
    running text json item_reference reasoning caller environment
"""
WORDS = st.sampled_from(VOCABULARY.split())
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.binary(max_size=1) | st.just("") | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=6,
)


def slots(value):
    keys = value if type(value) is dict else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


@every_provider
@thorough
@given(shuffled(), st.data())
def test_a_damaged_history_still_gives_a_result(provider, steps, data):
    """Whatever is not understood is left for the provider to judge."""
    history = write(provider, user(), *steps)
    for _ in range(data.draw(st.integers(1, 4))):
        places = list(slots(history))
        holder, key = places[data.draw(st.integers(0, len(places) - 1))]
        if type(holder) is dict and data.draw(st.booleans()):
            del holder[key]
        else:
            holder[key] = copy.deepcopy(data.draw(JUNK))
    before = copy.deepcopy(history)
    assert len(repair(history, provider)) >= len(history)
    assert mend(history, provider)
    assert all(0 <= p.position < len(history) and str(p) for p in diagnose(history, provider))
    assert history == before
