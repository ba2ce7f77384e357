"""Which of the project's files and values are secret, and text with those values masked."""

from ._keeper import SecretKeeper
from ._keys import is_secret_key
from ._redactor import Redactor, Stream
from ._values import MASK
from ._view import MaskedText, MaskError

__all__ = ["MASK", "MaskError", "MaskedText", "Redactor", "SecretKeeper", "Stream", "is_secret_key"]
