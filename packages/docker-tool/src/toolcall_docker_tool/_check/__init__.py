"""Step 2: find all that reaches beyond the project. Nothing here changes what it checks."""
