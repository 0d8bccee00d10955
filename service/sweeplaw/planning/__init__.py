"""From a spec to runs, and from waiting runs to packs."""
