"""A matcher is built for each run and each new secret, so none may outlive its use."""

import gc
import weakref

from toolcall_safe_path.masking._findings import Findings
from toolcall_safe_path.masking._matcher import Matcher


def test_a_matcher_that_is_dropped_is_freed():
    reference = weakref.ref(Matcher(Findings(), shapes=True))
    gc.collect()
    assert reference() is None
