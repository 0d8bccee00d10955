"""All that knows Ray: starting it, driving Tune, and the trial that trains a pack."""
