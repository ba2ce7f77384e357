"""Confine a program with what the operating system offers."""
