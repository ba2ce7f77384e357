"""Sandboxed Composer, and validated access to composer.json, as tools for an AI agent.

The names are the tools' factories. A `Toolbox` also finds them by entry point.
"""

from ._factories import composer, composer_json_file, composer_json_read, composer_json_write

__all__ = ["composer", "composer_json_file", "composer_json_read", "composer_json_write"]
