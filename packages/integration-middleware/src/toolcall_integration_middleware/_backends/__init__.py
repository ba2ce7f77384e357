"""What lets a framework's own file and shell tools work through a toolbox.

`files` and `commands` know the toolbox's tools and no framework. Each other module knows one
framework.
"""
