"""One package for each assignment. The sandbox imports probes from here, so this stays empty."""
