"""Decide which changes to protected files stay, and set the others aside.

`reviewer` finds the changes, `verdict` weighs each, `patience` waits for unfinished work, and
`remedy` acts. `ledger` and `recovery` carry all this from one process to the next.
"""
