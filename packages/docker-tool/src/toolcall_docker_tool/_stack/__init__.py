"""Look after the project's containers between calls, for as long as the toolbox is open."""
