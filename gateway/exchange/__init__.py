"""Contracts to and from other tools' formats."""
