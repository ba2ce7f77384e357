"""Which paths are protected, and what in them would start a program.

Start at `table`. `judges` reads the formats that it names, `sites` finds its files on the disk,
`catalog` keeps those findings current, and `paths` answers the questions of `Root`.
"""
