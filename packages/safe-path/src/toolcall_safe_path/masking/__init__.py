"""Which of the project's files and values are secret, and text with those values masked."""

from ._keeper import SecretKeeper
from ._redactor import MASK, Redactor
from ._values import Secrets, is_secret_key

__all__ = ["MASK", "Redactor", "SecretKeeper", "Secrets", "is_secret_key"]
