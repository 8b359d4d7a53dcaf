"""Compiled heat-bath sweeps. Arrays in, arrays out: nothing here knows PyMC."""
